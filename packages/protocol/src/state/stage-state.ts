import type { ActiveStage, StageStatus } from "../api/messages.ts";
import type { PlanItem } from "../events/agent-events.ts";
import { filesWrittenBy, stageScopeOf } from "../events/drafts.ts";
import type { PropertiesOf, RunEvent, Scope } from "../events/events.ts";
import type { ProcessId } from "../events/values.ts";
import { selectorMatches } from "../ids.ts";
import type { NodeKind } from "../spec/run-spec.ts";
import type { RunState } from "./run-state.ts";
import type { StepState } from "./steps.ts";
import { awaitsUndo } from "./undos.ts";

export interface StageState {
  id: string;
  nodeId: string;
  kind: NodeKind;
  scope: Scope;
  status: StageStatus;
  startedAt: string;
  /** The `stage.started` event of this attempt. */
  startSeq: number;
  /** The steps of this attempt, oldest first. */
  steps: StepState[];
  durationMs?: number;
  /** Tool call id to tool name. */
  openTools: Map<string, string>;
  /** The process groups that the stage started, kept until it ends because `cmd &` outlives its tool call. */
  processes: ProcessId[];
  /** Stopped by an interrupt with no text, until a steer or an unpause. */
  held: boolean;
  /** The stage is retrying a model request, and has had no reply since. */
  retrying: boolean;
  outage?: ActiveStage["outage"];
  /** Its external agent has said that it takes no images. */
  isTextOnly?: boolean;
  /** Its agent's to-do list. */
  plan?: PlanItem[];
  /** The ids of the running sub-agents. */
  subAgents: Set<string>;
  /** Set if the run ended while this stage was active. A resume restores this status. */
  cutOff?: { status: StageStatus };
}

export const HOOK_SESSION = "hook";

export function processIn({ pid, start_time }: Partial<ProcessId>): ProcessId | undefined {
  return pid === undefined || start_time === undefined ? undefined : { pid, start_time };
}

export function applyToStages(state: RunState, event: RunEvent): void {
  // These are the supervisor's own events, so it and the worker see them in the same order.
  if (event.event === "run.interrupt") {
    for (const stage of state.activeStages) stage.held ||= event.properties.stage_ids.includes(stage.id);
  } else if (event.event === "run.steer" && !awaitsUndo(state, event.properties.steer_id)) {
    const named = event.properties.stage;
    for (const stage of state.activeStages)
      stage.held &&= named === undefined ? stage.kind !== "agent" : !selectorMatches(named, stage.id);
  } else if (event.event === "stage.started") {
    startStage(state, event, event.properties);
  } else if (event.event === "run.submitted") {
    // The processes that a fork inherits are the source run's, which may still be using them.
    for (const stage of state.stages.values()) stage.processes = [];
  }

  const stage = state.stages.get(event.stage_id ?? "");
  if (!stage) return;
  // Retries and outages of a hook's model belong to the hook, not to the stage.
  if (event.parent_session_id === HOOK_SESSION && event.event.startsWith("agent.llm.")) return;
  switch (event.event) {
    case "agent.llm.retry":
      stage.retrying = true;
      return;
    case "agent.llm.waiting":
      stage.retrying = true;
      stage.outage = { error: event.properties.error, next_try_at: event.properties.next_try_at };
      return;
    case "agent.message":
    case "agent.compaction.completed":
      Object.assign(stage, { retrying: false, outage: undefined });
      return;
    case "agent.session.started":
      state.models.add(event.properties.program ?? event.properties.model);
      return;
    case "agent.session.linked":
      stage.isTextOnly = event.properties.text_only;
      return;
    case "agent.plan":
      if (event.parent_session_id === undefined) stage.plan = event.properties.plan;
      return;
    case "agent.failover":
      state.models.add(event.properties.to_model);
      return;
    case "agent.sub.spawned":
      stage.subAgents.add(event.properties.agent_id);
      return;
    case "agent.sub.completed":
    case "agent.sub.failed":
    case "agent.sub.closed":
      stage.subAgents.delete(event.properties.agent_id);
      return;
    case "agent.cli.started":
    case "agent.acp.started":
    case "agent.mcp.started":
    case "agent.tool.started":
    case "command.started": {
      const process = processIn(event.properties);
      if (process) stage.processes.push(process);
      if (event.event === "agent.tool.started") {
        stage.openTools.set(event.properties.tool_call_id, event.properties.tool_name);
      }
      return;
    }
    case "agent.tool.completed":
      stage.openTools.delete(event.properties.tool_call_id);
      // In a worktree, checkpoints list the changed files instead, including those that commands changed.
      if (!state.spec.workspace) for (const path of filesWrittenBy(event.properties)) state.filesChanged.add(path);
      return;
    case "stage.completed":
    case "stage.failed": {
      const { status, stopped, duration_ms } = event.properties;
      stage.status = stopped ? "cancelled" : status;
      stage.durationMs = duration_ms;
      stage.processes = [];
      stage.openTools.clear();
      if (event.event === "stage.failed" && event.properties.will_retry) {
        stage.status = "retrying";
        return;
      }
      state.activeStages.delete(stage);
      // A conditional node only passes on the outcome of the stage before it.
      if (stage.kind === "conditional") return;
      if (stage.status === "failed") state.failedNodes.add(stage.nodeId);
      else state.failedNodes.delete(stage.nodeId);
      return;
    }
  }
}

function startStage(
  state: RunState,
  event: RunEvent,
  { handler_type: kind, resumed }: PropertiesOf<"stage.started">,
): void {
  const { stage_id: id = "", node_id: nodeId = "" } = event;
  const earlierAttempt = state.stages.get(id);
  const continued = resumed ? earlierAttempt : undefined;
  const stage: StageState = {
    id,
    nodeId,
    kind,
    scope: stageScopeOf(event),
    status: "running",
    startedAt: event.ts,
    startSeq: continued?.startSeq ?? state.lastSeq,
    steps: continued?.steps ?? [],
    openTools: new Map(),
    processes: [],
    held: false,
    retrying: false,
    subAgents: new Set(),
  };
  if (earlierAttempt) state.activeStages.delete(earlierAttempt);
  state.stages.set(id, stage);
  state.activeStages.add(stage);
  state.lastNodeId = nodeId;
}

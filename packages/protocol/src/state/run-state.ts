import type { ActiveStage, StageStatus, TimelineEntry, UnarchivedStatus } from "../api/messages.ts";
import { filesWrittenBy, stageScopeOf } from "../events/drafts.ts";
import type { JournalEvent, RunEvent, Scope } from "../events/events.ts";
import type { ProcessId } from "../events/values.ts";
import { parseStageSelector, selectorMatches } from "../ids.ts";
import type { NodeKind, RunSpec } from "../spec/run-spec.ts";
import { applyToBilling, type Billing, emptyBilling, passedCap } from "./billing.ts";
import { applyToFanOuts, type FanOuts } from "./fan-outs.ts";
import { applyToQuestions, type Questions } from "./question-state.ts";
import { applyToLedger, emptyLedger, type SteerLedger } from "./steer-ledger.ts";

export interface StageState {
  id: string;
  nodeId: string;
  kind: NodeKind;
  scope: Scope;
  status: StageStatus;
  startedAt: string;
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
  /** The ids of the running sub-agents. */
  subAgents: Set<string>;
  /** Set if the run ended while this stage was active. A resume restores this status. */
  cutOff?: { status: StageStatus };
}

/** What the supervisor, a worker and every client know about a run: a fold over its events. */
export interface RunState extends Questions {
  runId: string;
  spec: RunSpec;
  createdAt: string;
  startedAt?: string;
  endedAt?: string;
  durationMs?: number;
  lastSeq: number;
  lastEventAt: string;
  /** Where the run stands, leaving aside pauses and questions. `statusOf` adds those. */
  phase: UnarchivedStatus;
  archived: boolean;
  hasWorkspace: boolean;
  supersededBy?: string;
  error?: string;
  cancelRequested: boolean;
  pauseRequested: boolean;
  paused: boolean;
  /** Why the run paused itself, if it reached a spending cap. */
  passedCap?: string;
  /** Why the run is pausing itself, if an agent is stuck in a loop. */
  loop?: string;
  /** Whether `run.blocked` has been journaled, with no `run.unblocked` since. */
  announcedBlocked: boolean;
  worker?: ProcessId;
  /** A worker behind a launcher was given the run, and is not known to be gone. */
  hasRemoteWorker?: boolean;
  /** The run's launcher was started, and no worker has answered yet. */
  awaitsRemoteWorker?: boolean;
  crashesWithoutProgress: number;
  stages: Map<string, StageState>;
  activeStages: Set<StageState>;
  fanOuts: FanOuts;
  checkpoints: TimelineEntry[];
  /** By a checkpoint's `seq`: the files of the run's work that its commit lacks, since they hold a secret. */
  secretFilesAt: Map<number, string[]>;
  /** The `secretFilesAt` entry of the last checkpoint. */
  secretFiles: string[];
  /** The process groups of the prepare step and the hooks that are running. */
  sideProcesses: Map<string, ProcessId | undefined>;
  lastNodeId?: string;
  failedNodes: Set<string>;
  filesChanged: Set<string>;
  models: Set<string>;
  steers: SteerLedger;
  billing: Billing;
}

export const HOOK_SESSION = "hook";
export const WORKER_CRASHED = "worker_crashed";

/** Starts a fold. `event` must be the run's first. */
export function initialRunState(event: JournalEvent): RunState {
  if (event.event !== "run.created") throw new Error(`the first event is ${event.event}, not run.created`);
  const { format_version: _format, run_dir: _directory, ...spec } = event.properties;
  return {
    runId: event.run_id,
    spec,
    createdAt: event.ts,
    lastSeq: event.seq,
    lastEventAt: event.ts,
    phase: { kind: "submitted" },
    archived: false,
    hasWorkspace: false,
    cancelRequested: false,
    pauseRequested: false,
    paused: false,
    announcedBlocked: false,
    crashesWithoutProgress: 0,
    stages: new Map(),
    activeStages: new Set(),
    fanOuts: new Map(),
    checkpoints: [],
    secretFilesAt: new Map(),
    secretFiles: [],
    sideProcesses: new Map(),
    billing: emptyBilling(spec.settings),
    failedNodes: new Set(),
    filesChanged: new Set(),
    models: new Set(),
    steers: emptyLedger(),
    questions: new Map(),
    openQuestions: new Set(),
  };
}

/** Uses no clock and no I/O. It changes `state` in place, because a copy for each event would make replay quadratic. */
export function applyEvent(state: RunState, event: RunEvent & { seq?: number }): void {
  state.lastSeq = event.seq ?? state.lastSeq;
  state.lastEventAt = event.ts;
  applyToFanOuts(state.fanOuts, event);
  applyToLedger(state.steers, state.fanOuts, event);
  applyToBilling(state.billing, event);
  applyLifecycle(state, event);
  applyStages(state, event);
  applyToQuestions(state, event);
}

function applyLifecycle(state: RunState, event: RunEvent): void {
  switch (event.event) {
    case "run.queued":
      state.phase = { kind: "queued" };
      return;
    case "run.resumed":
      state.phase = { kind: "submitted" };
      state.endedAt = state.durationMs = state.error = undefined;
      state.crashesWithoutProgress = 0;
      if (event.properties.launcher)
        state.spec.settings = { ...state.spec.settings, launcher: event.properties.launcher };
      for (const stage of state.stages.values())
        if (stage.cutOff) state.activeStages.add(Object.assign(stage, stage.cutOff, { cutOff: undefined }));
      return;
    case "run.archived":
    case "run.unarchived":
      state.archived = event.event === "run.archived";
      return;
    case "run.superseded_by":
      state.supersededBy = event.properties.new_run_id;
      return;
    case "workspace.ready":
      state.hasWorkspace = true;
      return;
    case "prepare.started":
      state.sideProcesses.set("prepare", processIn(event.properties));
      return;
    case "hook.started":
      state.sideProcesses.set(event.properties.occasion, processIn(event.properties));
      return;
    case "hook.completed":
      state.sideProcesses.delete(event.properties.occasion);
      return;
    case "checkpoint.completed": {
      const { current_node, git_commit_sha = null, files_changed = [], work_files, partial } = event.properties;
      state.filesChanged = new Set(work_files ?? [...state.filesChanged, ...files_changed]);
      state.secretFiles = event.properties.secret_files ?? [];
      state.secretFilesAt.set(state.lastSeq, state.secretFiles);
      const { visit = 1 } = parseStageSelector(event.stage_id ?? "");
      const entry = { node_name: current_node, visit, checkpoint_seq: state.lastSeq, run_commit_sha: git_commit_sha };
      if (!partial) state.checkpoints.push({ ordinal: state.checkpoints.length + 1, ...entry });
      return;
    }
    case "run.starting":
      state.phase = { kind: "starting" };
      return;
    case "run.started":
      state.startedAt ??= event.ts;
      return;
    case "run.running":
      state.phase = { kind: "running" };
      return;
    case "run.blocked":
    case "run.unblocked":
      state.announcedBlocked = event.event === "run.blocked";
      return;
    case "run.cancel.requested":
      state.cancelRequested = true;
      return;
    case "run.pause.requested":
      state.pauseRequested = true;
      return;
    case "agent.loop.persisted":
      // A looping hook does not pause the run, because its rounds are limited anyway.
      if (event.parent_session_id === HOOK_SESSION) return;
      state.pauseRequested = true;
      state.loop = `The agent in ${event.stage_id} ${event.properties.reason}.`;
      return;
    case "run.paused":
      // An unpause may have been journaled while this event was in the pipe, so check the cap and the request again.
      state.passedCap = passedCap(state.billing) && event.properties.cap;
      state.paused = state.pauseRequested || state.passedCap !== undefined;
      return;
    case "run.unpause.requested":
      state.pauseRequested = state.paused = false;
      state.passedCap = state.loop = undefined;
      for (const stage of state.activeStages) stage.held = false;
      return;
    case "worker.started":
      state.worker = processIn(event.properties);
      if (state.spec.settings.launcher) state.awaitsRemoteWorker = true;
      return;
    case "worker.connected":
    case "worker.stopped":
    case "run.submitted":
      state.hasRemoteWorker = event.event === "worker.connected";
      state.awaitsRemoteWorker = false;
      return;
    case "run.notice":
      if (event.properties.code === WORKER_CRASHED) state.crashesWithoutProgress++;
      return;
    case "agent.message":
    case "agent.tool.completed":
    case "stage.completed":
    case "stage.failed":
      state.crashesWithoutProgress = 0;
      return;
    case "run.completed":
      end(state, event.ts, event.properties.duration_ms, { kind: "succeeded", reason: event.properties.reason });
      return;
    case "run.failed":
      state.error = event.properties.error;
      end(state, event.ts, event.properties.duration_ms, { kind: "failed", reason: event.properties.reason });
      return;
  }
}

function end(state: RunState, at: string, durationMs: number, phase: UnarchivedStatus): void {
  state.phase = phase;
  state.endedAt = at;
  state.passedCap = state.loop = undefined;
  state.durationMs = durationMs;
  state.cancelRequested = state.pauseRequested = state.paused = state.announcedBlocked = false;
  for (const stage of state.activeStages)
    Object.assign(stage, { cutOff: { status: stage.status }, status: "cancelled", held: false });
  state.activeStages.clear();
}

function processIn({ pid, start_time }: Partial<ProcessId>): ProcessId | undefined {
  return pid === undefined || start_time === undefined ? undefined : { pid, start_time };
}

function applyStages(state: RunState, event: RunEvent): void {
  // Only the supervisor's own events set and clear a hold, so it and the worker see them in the same order.
  if (event.event === "run.interrupt") {
    for (const stage of state.activeStages) stage.held ||= event.properties.stage_ids.includes(stage.id);
  } else if (event.event === "run.steer") {
    const named = event.properties.stage;
    for (const stage of state.activeStages)
      stage.held &&= named === undefined ? stage.kind !== "agent" : !selectorMatches(named, stage.id);
  } else if (event.event === "stage.started") {
    startStage(state, event, event.properties.handler_type);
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

function startStage(state: RunState, event: RunEvent, kind: NodeKind): void {
  const { stage_id: id = "", node_id: nodeId = "" } = event;
  const stage: StageState = {
    id,
    nodeId,
    kind,
    scope: stageScopeOf(event),
    status: "running",
    startedAt: event.ts,
    openTools: new Map(),
    processes: [],
    held: false,
    retrying: false,
    subAgents: new Set(),
  };
  const earlierAttempt = state.stages.get(id);
  if (earlierAttempt) state.activeStages.delete(earlierAttempt);
  state.stages.set(id, stage);
  state.activeStages.add(stage);
  state.lastNodeId = nodeId;
}

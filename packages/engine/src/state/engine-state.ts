import { applyToConversation, continuationOf, emptyConversation, initialRetryState } from "@fabro/agent";
import type { HookDecision, Outcome, PropertiesOf, RunEvent, RunSpec } from "@fabro/protocol";
import {
  applyToBranches,
  applyToRequests,
  GraphIndex,
  type OpenRequests,
  parseStageSelector,
  stageScopeOf,
} from "@fabro/protocol";
import { initialContext, keysAfter, keysFromInside } from "./context.ts";
import { cutConversation, keepForUndo } from "./cut-conversation.ts";
import { whyUnmet } from "./goal-gates.ts";
import {
  adoptDecisions,
  type Lane,
  lanesInside,
  newCounts,
  newLane,
  recordAnswer,
  restart,
  type StageProgress,
  type StageRecord,
  settleThread,
} from "./lane.ts";
import { CONTAINER_REPLACED, MACHINE_REPLACED } from "./replacements.ts";
import { branchesOf, childLaneOf, joinedBranches, losingBranchNodes } from "./sub-lanes.ts";

/** Enough for any preamble or branch. Each record holds its output, so unbounded history would exhaust memory. */
const MAX_HISTORY_STAGES = 128;

/** The engine's progress, folded from the journal, so that a relaunched worker continues in mid-stage. */
export interface EngineState {
  graph: GraphIndex;
  isDryRun: boolean;
  /** Only a run with a workspace has snapshots to undo with. */
  hasUndo: boolean;
  isFork: boolean;
  startedAt?: string;
  hasWorkspace: boolean;
  preparedSteps: number;
  trunk: Lane;
  /** The active lanes, by id. The trunk's id is "". */
  lanes: Map<string, Lane>;
  visits: Map<string, number>;
  stageCount: number;
  /** Each node's latest result, and why it does not meet the node's goal gate. */
  outcomes: Map<string, { status: Outcome; unmet?: string }>;
  /** The trunk's last stage, until its checkpoint is made. */
  uncommitted?: StageRecord;
  checkpoints: number;
  /** The node of the latest checkpoint. */
  checkpointed?: string;
  headSha?: string;
  /** Keyed by the `occasion` of `hook.completed`. */
  hookDecisions: Map<string, HookDecision>;
  /** The addresses of the providers that have ever answered. */
  reached: Set<string>;
  openRequests: OpenRequests;
}

export function initialEngineState(runId: string, spec: RunSpec): EngineState {
  const graph = new GraphIndex(spec.graph);
  const trunk = newLane(graph.start()?.id ?? "", {
    kind: "trunk",
    scope: {},
    prefix: "",
    context: initialContext(runId, spec),
  });
  const counters = { preparedSteps: 0, stageCount: 0, checkpoints: 0, visits: new Map(), outcomes: new Map() };
  const headSha = spec.git?.start_sha ?? spec.git?.base_sha;
  return {
    ...counters,
    graph,
    isDryRun: spec.settings.dry_run === true,
    hasUndo: spec.workspace !== undefined,
    isFork: spec.fork_source_ref?.kind === "fork",
    hasWorkspace: false,
    trunk,
    lanes: new Map([["", trunk]]),
    headSha,
    hookDecisions: new Map(),
    reached: new Set(),
    openRequests: new Map(),
  };
}

export function applyToEngineState(state: EngineState, event: RunEvent): void {
  applyToRun(state, event);
  applyToRequests(state.openRequests, event);
  const lane = state.lanes.get(event.lane_id ?? "");
  if (!lane) return;
  const { step } = lane;
  if (event.event === "stage.started") {
    startStage(state, lane, event.stage_id ?? "", event.ts, event.properties);
  } else if (event.event === "edge.selected") {
    const { from_node, to_node, edge_index = -1, by_hook } = event.properties;
    const edge = state.graph.outgoing(from_node)[edge_index];
    const via = edge?.attrs ?? {};
    if (edge) lane.counts.edges.set(edge, (lane.counts.edges.get(edge) ?? 0) + 1);
    if (step.at === "routing") forgetLanesInside(state, step.stage);
    if (via.loop_restart) restart(lane);
    lane.step = { at: "entering", nodeId: to_node, via, from: by_hook ? undefined : stageScopeOf(event) };
    lane.resumed = false;
  } else if (event.event === "stage.retrying" && step.at === "retrying") {
    step.until = Date.parse(event.ts) + event.properties.delay_ms;
  } else if (step.at !== "entering" && step.stage.id === event.stage_id) {
    const { stage } = step;
    // An undo that a failure cut short is finished when the run is resumed, before its stage starts again.
    if (event.event === "undo.completed")
      cutConversation(stage, event.properties.from_step, (kept) => applyInStage(state, lane, stage, kept));
    if (step.at !== "routing" || event.event === "undo.completed") applyInStage(state, lane, stage, event);
  }
}

function applyToRun(state: EngineState, event: RunEvent): void {
  switch (event.event) {
    case "run.started":
      state.startedAt ??= event.ts;
      return;
    case "workspace.ready":
      state.hasWorkspace = true;
      return;
    case "run.notice":
      if ([CONTAINER_REPLACED, MACHINE_REPLACED].includes(event.properties.code)) state.preparedSteps = 0;
      return;
    case "prepare.completed":
      if (event.properties.exit_code === 0) state.preparedSteps = event.properties.index + 1;
      return;
    case "checkpoint.completed":
      state.headSha = event.properties.git_commit_sha ?? state.headSha;
      if (event.properties.partial) return;
      state.uncommitted = undefined;
      state.checkpoints++;
      state.checkpointed = event.properties.current_node;
      return;
    case "hook.completed":
      state.hookDecisions.set(event.properties.occasion, event.properties);
      return;
    case "agent.llm.connected":
      state.reached.add(event.properties.origin);
      return;
    // Before `run.submitted` come the events that a fork or a continuation inherits.
    case "run.submitted":
    case "run.resumed":
      for (const [occasion, { decision }] of state.hookDecisions)
        if (decision === "block" || /^(?:run|sandbox)_/.test(occasion)) state.hookDecisions.delete(occasion);
      for (const lane of state.lanes.values()) {
        lane.resumed = lane.step.at !== "stage";
        // A continuation is new work, and gets its loops' visits anew.
        if (event.event === "run.submitted" && !state.isFork) Object.assign(lane.counts, newCounts());
        if (lane.step.at === "stage") resumeStage(state, lane.step.stage, event.ts);
        const branches = (lane.step.at !== "entering" && lane.step.stage.fanOut?.branches) || [];
        applyToBranches(branches, event);
        if (event.event === "run.submitted" && state.isFork)
          for (const branch of branches) branch.lacksWorkingTree = branch.directory !== undefined;
        // A question that the end of the run closed is asked again.
        if (lane.step.at === "stage" && lane.step.stage.questionWasInterrupted) lane.step.stage.questionId = undefined;
      }
      return;
    case "parallel.branch.started":
    case "parallel.branch.completed": {
      const forks = [...state.lanes.values()].flatMap(({ step }) =>
        step.at === "stage" && step.stage.id === event.parallel_group_id ? [step.stage] : [],
      );
      const branches = forks[0]?.fanOut?.branches ?? [];
      const branch = branches[event.properties.index];
      if (!branch) return;
      const { lane } = branch;
      branch.lacksWorkingTree = false;
      applyToBranches(branches, event);
      if (event.event === "parallel.branch.started") {
        lane.directory = event.properties.directory ?? lane.directory;
        state.lanes.set(event.lane_id ?? "", lane);
      } else if (!event.properties.error) state.lanes.delete(event.lane_id ?? "");
      return;
    }
  }
}

/** A resumed stage gets back its full time limit, its retries and its first-choice model. */
function resetLimits(stage: StageProgress): void {
  stage.workedMs = 0;
  stage.conversation.retryState = initialRetryState();
  stage.conversation.hiddenImages.clear();
}

function forgetLanesInside(state: EngineState, stage: StageProgress): void {
  for (const { scope, step } of lanesInside(stage)) {
    state.lanes.delete(scope.lane_id ?? "");
    if (step.at !== "entering") forgetLanesInside(state, step.stage);
  }
}

/** The time for which a stage stood still does not count toward its duration, unless it is a wait. */
function resumeStage(state: EngineState, stage: StageProgress, ts: string): void {
  resetLimits(stage);
  if (state.graph.node(stage.nodeId).kind !== "wait") stage.startedAt = ts;
}

function startStage(
  state: EngineState,
  lane: Lane,
  id: string,
  ts: string,
  { index, attempt, resumed }: PropertiesOf<"stage.started">,
): void {
  const { step } = lane;
  lane.resumed = false;
  if (resumed && step.at === "routing") {
    if (lane.history.at(-1) === step.finished) lane.history.pop();
    const { stage } = step;
    const session = stage.session && { ...stage.session, ended: false };
    resumeStage(state, stage, ts);
    const command = stage.command?.termination === "cancelled" ? undefined : stage.command;
    // An answer that the stage had not yet acted on when it was stopped still stands.
    const questionId = step.finished.result.stopped && stage.questionWasAnswered ? stage.questionId : undefined;
    lane.step = { at: "stage", stage: { ...stage, session, command, questionId, resumes: stage.resumes + 1 } };
    if (lane.kind === "trunk") state.uncommitted = undefined;
    return;
  }

  const { nodeId, visit = 1 } = parseStageSelector(id);
  const via = step.at === "entering" ? step.via : step.stage.via;
  const blank = {
    workedMs: 0,
    resumes: 0,
    unfinishedStarts: 0,
    conversation: emptyConversation(),
    events: [],
    replies: [],
  };
  const stage: StageProgress = { ...blank, id, nodeId, visit, index, attempt, startedAt: ts, via };
  if (step.at !== "entering") forgetLanesInside(state, step.stage);
  if (attempt === 1) lane.counts.entries.set(nodeId, (lane.counts.entries.get(nodeId) ?? 0) + 1);
  state.visits.set(nodeId, Math.max(visit, state.visits.get(nodeId) ?? 0));
  state.stageCount = Math.max(state.stageCount, index + 1);
  lane.context.set("current_node", nodeId.slice(lane.prefix.length));
  lane.context.set("internal.node_visit_count", lane.counts.entries.get(nodeId));
  lane.step = { at: "stage", stage };

  const node = state.graph.node(nodeId);
  if (node.child) {
    stage.child = childLaneOf(node, node.child, id, lane);
    state.lanes.set(id, stage.child);
    for (const inner of node.child.nodes) state.outcomes.delete(inner.id);
  }
}

function applyInStage(state: EngineState, lane: Lane, stage: StageProgress, event: RunEvent): void {
  applyToConversation(stage.conversation, event);
  if (state.hasUndo) keepForUndo(stage, event);
  // Events of sub-agents and of single tool calls affect only the conversation, not the stage.
  if (event.parent_session_id !== undefined || event.tool_call_id !== undefined) return;
  switch (event.event) {
    case "agent.session.started": {
      stage.session = { id: event.session_id ?? "", properties: event.properties, inputs: 0, ended: false };
      const thread = lane.threads.get(event.properties.thread_id ?? "");
      if (thread) stage.conversation = continuationOf(thread.conversation);
      if (thread?.program !== event.properties.program) stage.conversation.linked = undefined;
      return;
    }
    case "agent.input":
      if (stage.session) stage.session.inputs++;
      if (state.graph.node(stage.nodeId).kind === "agent") lane.answeredGates = [];
      return;
    case "stage.clock":
      stage.workedMs = event.properties.worked_ms;
      return;
    case "agent.message":
      if (event.properties.tool_call_count === 0 && !["refusal", "incomplete"].includes(event.properties.stop_reason))
        stage.replies.push((stage.isReplyTruncated ? stage.replies.pop() : "") + event.properties.text);
      stage.isReplyTruncated = event.properties.tool_call_count === 0 && event.properties.stop_reason === "length";
      return;
    case "agent.session.ended":
      if (stage.session) stage.session.ended = true;
      return;
    case "command.started":
      stage.unfinishedStarts++;
      stage.questionId = undefined;
      return;
    case "command.completed":
      stage.command = event.properties;
      return;
    case "interview.started":
      Object.assign(stage, {
        questionId: event.properties.question_id,
        questionWasInterrupted: false,
        questionWasAnswered: false,
      });
      return;
    case "interview.completed":
      stage.questionWasAnswered = true;
      return;
    case "interview.interrupted":
      stage.questionWasInterrupted = true;
      return;
    case "parallel.started": {
      const { graph, isDryRun } = state;
      const branches = branchesOf(graph.node(stage.nodeId), stage.id, graph.outgoing(stage.nodeId), lane, isDryRun);
      stage.fanOut = { baseSha: event.properties.base_sha, branches, completed: false };
      return;
    }
    case "parallel.completed":
      if (stage.fanOut) stage.fanOut.completed = true;
      for (const id of losingBranchNodes(state.graph, stage)) state.outcomes.set(id, { status: "succeeded" });
      return;
    case "stage.completed":
    case "stage.failed":
      settleThread(lane, stage, event.properties.response !== undefined);
      if (event.event === "stage.failed" && event.properties.will_retry) lane.step = { at: "retrying", stage };
      else finishStage(state, lane, stage, event.properties);
      return;
  }
}

function finishStage(state: EngineState, lane: Lane, stage: StageProgress, result: StageRecord["result"]): void {
  const { id, nodeId, session, command, fanOut, child } = stage;
  const node = state.graph.node(nodeId);
  const { kind, attrs } = node;
  const finished = { id, nodeId, result, model: session?.properties.model, command };
  lane.step = { at: "routing", finished, stage };
  // Nothing that routes or prompts may build on a stage that was cut short.
  if (result.stopped) return;

  if (lane.history.push(finished) > MAX_HISTORY_STAGES) lane.history.shift();
  if (lane.kind === "trunk" && kind !== "start" && kind !== "exit") state.uncommitted = finished;
  if (child?.updates.has("last_stage")) lane.lastReply = child.lastReply;
  if (result.response) lane.lastReply = finished;
  if (kind === "human" && result.notes) recordAnswer(lane, finished);
  adoptDecisions(lane, stage);
  if (fanOut) lane.joinedBase = fanOut.baseSha;
  if (fanOut) lane.joined = joinedBranches(fanOut.branches, attrs.for_each !== undefined);
  else if (kind === "agent" || kind === "prompt") lane.joined = undefined;
  for (const path of [
    ...(result.files_touched ?? []),
    ...lanesInside(stage).flatMap((inner) => [...inner.filesWritten]),
  ])
    lane.filesWritten.add(path);

  const signature = result.failure?.failure_signature;
  if (signature) lane.counts.signatures.set(signature, (lane.counts.signatures.get(signature) ?? 0) + 1);
  for (const [key, value] of [...keysFromInside(stage, lane.joined), ...keysAfter(lane, stage, result)]) {
    lane.context.set(key, value);
    lane.updates.set(key, value);
  }
  state.outcomes.set(nodeId, { status: result.status, unmet: whyUnmet(node, result, lane, state.isDryRun) });
}

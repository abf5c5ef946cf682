import type { TimelineEntry, UnarchivedStatus } from "../api/messages.ts";
import type { EventDraft, JournalEvent, RunEvent } from "../events/events.ts";
import type { ProcessId } from "../events/values.ts";
import { parseStageSelector } from "../ids.ts";
import type { RunSpec } from "../spec/run-spec.ts";
import { applyToBilling, type Billing, emptyBilling, passedCap, tokensOf } from "./billing.ts";
import { applyToFanOuts, type FanOuts } from "./fan-outs.ts";
import { applyToQuestions, type Questions } from "./question-state.ts";
import { applyToStages, HOOK_SESSION, processIn, type StageState } from "./stage-state.ts";
import { applyToLedger, emptyLedger, type SteerLedger } from "./steer-ledger.ts";
import { applyToSteps, emptySteps, type Steps } from "./steps.ts";
import { applyToUndos, type Undos } from "./undos.ts";

/** What the supervisor, a worker and every client know about a run: a fold over its events. */
export interface RunState extends Questions, Undos {
  runId: string;
  spec: RunSpec;
  createdAt: string;
  resumedAt?: string;
  startedAt?: string;
  endedAt?: string;
  durationMs?: number;
  /** How long it lay ended before it was resumed. */
  stoppedMs?: number;
  lastSeq: number;
  lastEventAt: string;
  /** Where the run stands, leaving aside pauses and questions. `statusOf` adds those. */
  phase: UnarchivedStatus;
  archived: boolean;
  /** Nobody could answer an agent's question, as the command that last started the run said. */
  isUnattended?: boolean;
  hasWorkspace: boolean;
  supersededBy?: string;
  error?: string;
  cancelRequested: boolean;
  pauseRequested: boolean;
  /** The pause was passed on from the run that started this one, and ends when that run goes on. */
  isPausedByParent?: boolean;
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
  /** The files of the run's work that its last checkpoint lacks, since they hold a secret. */
  secretFiles: string[];
  /** The process groups of the prepare step and the hooks that are running. */
  sideProcesses: Map<string, ProcessId | undefined>;
  lastNodeId?: string;
  failedNodes: Set<string>;
  filesChanged: Set<string>;
  uncommittedFiles: string[];
  models: Set<string>;
  steers: SteerLedger;
  steps: Steps;
  billing: Billing;
}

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
    secretFiles: [],
    sideProcesses: new Map(),
    billing: emptyBilling(spec.settings),
    failedNodes: new Set(),
    filesChanged: new Set(),
    uncommittedFiles: [],
    models: new Set(),
    steers: emptyLedger(),
    steps: emptySteps(),
    undos: new Map(),
    owedUndos: new Set(),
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
  applyToStages(state, event);
  applyToQuestions(state, event);
  applyToSteps(state, event);
  applyToUndos(state, event);
}

function applyLifecycle(state: RunState, event: RunEvent): void {
  switch (event.event) {
    case "run.queued":
      state.phase = { kind: "queued" };
      state.isUnattended = event.properties.unattended;
      return;
    case "run.resumed":
      state.phase = { kind: "submitted" };
      state.resumedAt = event.ts;
      if (state.startedAt && state.endedAt)
        state.stoppedMs = (state.stoppedMs ?? 0) + Math.max(0, Date.parse(event.ts) - Date.parse(state.endedAt));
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
      state.uncommittedFiles = event.properties.uncommitted ?? state.uncommittedFiles;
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
      state.pauseRequested = state.isPausedByParent = state.paused = false;
      state.passedCap = state.loop = undefined;
      for (const stage of state.activeStages) stage.held = false;
      return;
    case "worker.started":
      state.worker = processIn(event.properties);
      if (state.spec.settings.launcher) state.awaitsRemoteWorker = true;
      return;
    // Before this come the events that a fork inherits, whose hooks and pauses were the source run's.
    case "run.submitted":
      state.hasRemoteWorker = state.awaitsRemoteWorker = state.pauseRequested = state.isPausedByParent = false;
      state.loop = undefined;
      state.sideProcesses.clear();
      for (const stage of state.activeStages) stage.startedAt = event.ts;
      return;
    case "worker.connected":
    case "worker.stopped":
      state.hasRemoteWorker = event.event === "worker.connected";
      state.awaitsRemoteWorker = false;
      return;
    case "run.notice":
      if (event.properties.code === WORKER_CRASHED) state.crashesWithoutProgress++;
      if (event.properties.code === "held_by_parent") state.isPausedByParent = true;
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
  state.passedCap = state.loop = state.isPausedByParent = undefined;
  state.durationMs = durationMs;
  state.cancelRequested = state.pauseRequested = state.paused = state.announcedBlocked = false;
  for (const stage of state.activeStages)
    Object.assign(stage, { cutOff: { status: stage.status }, status: "cancelled", held: false });
  state.activeStages.clear();
}

/** Gives `run.completed` and `run.failed` the total spending, and the time less any that the run lay ended. */
export function withTotals<Draft extends EventDraft>(draft: Draft, state: RunState): Draft {
  if (draft.event !== "run.completed" && draft.event !== "run.failed") return draft;
  const billing = tokensOf(state.billing.total);
  const duration_ms = Math.max(0, draft.properties.duration_ms - (state.stoppedMs ?? 0));
  return {
    ...draft,
    properties: { ...draft.properties, duration_ms, billing, total_usd_micros: billing.total_usd_micros },
  };
}

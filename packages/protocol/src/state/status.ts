import type { RunStatus } from "../api/messages.ts";
import type { EventDraft, LiveDraft } from "../events/events.ts";
import { everyPathIsIn, pathOf } from "./fan-outs.ts";
import type { RunState } from "./run-state.ts";

export function isFinished({ kind }: RunStatus): boolean {
  return kind === "succeeded" || kind === "failed" || kind === "dead" || kind === "archived";
}

export function endsRun({ event }: EventDraft | LiveDraft): boolean {
  return event === "run.completed" || event === "run.failed";
}

/** A question is open and nothing else is running, or about to. */
export function isBlocked({ openQuestions, activeStages, fanOuts }: RunState): boolean {
  const stageIds = new Set([...activeStages].filter(({ subAgents }) => subAgents.size === 0).map(({ id }) => id));
  const asking = [...openQuestions].filter(
    ({ scope, isCallInterrupted }) => !isCallInterrupted && stageIds.has(scope.stage_id ?? ""),
  );
  return asking.length > 0 && everyPathIsIn(fanOuts, new Set(asking.map(({ scope }) => pathOf(scope))));
}

export function statusOf(state: RunState): RunStatus {
  if (state.archived) return { kind: "archived", prior: state.phase };
  if (isFinished(state.phase)) return state.phase;
  const blocked = isBlocked(state) ? "human_input_required" : null;
  if (state.paused) return { kind: "paused", prior_block: blocked };
  if (blocked) return { kind: "blocked", blocked_reason: blocked };
  return state.awaitsRemoteWorker && state.phase.kind === "running" ? { kind: "starting" } : state.phase;
}

/** Whether a worker would have something to do. */
export function hasWork(state: RunState): boolean {
  const { kind } = statusOf(state);
  if (kind === "paused" || kind === "blocked") return state.owedUndos.size > 0;
  return kind === "queued" || kind === "starting" || kind === "running";
}

export function hasSucceeded(status: RunStatus): boolean {
  return (status.kind === "archived" ? status.prior : status).kind === "succeeded";
}

/** The status in a word. A cancelled run is stored as failed, but nobody would call it that. */
export function statusWord(status: RunStatus): string {
  return status.kind === "failed" && status.reason === "cancelled" ? "cancelled" : status.kind;
}

import type { RunStatus } from "./api.ts";
import type { EventDraft, LiveDraft } from "./events.ts";
import type { RunState } from "./run-state.ts";

export function isFinished({ kind }: RunStatus): boolean {
  return kind === "succeeded" || kind === "failed" || kind === "dead";
}

export function endsRun({ event }: EventDraft | LiveDraft): boolean {
  return event === "run.completed" || event === "run.failed";
}

/** A question is open and nothing else is running. */
export function isBlocked({ openQuestions, activeStages }: RunState): boolean {
  const asking = new Set([...openQuestions].map(({ scope }) => scope.stage_id));
  return asking.size > 0 && [...activeStages].every(({ id }) => asking.has(id));
}

export function statusOf(state: RunState): RunStatus {
  if (isFinished(state.phase)) return state.phase;
  const blocked = isBlocked(state) ? "human_input_required" : null;
  if (state.paused) return { kind: "paused", prior_block: blocked };
  return blocked ? { kind: "blocked", blocked_reason: blocked } : state.phase;
}

/** Whether a worker would have something to do. */
export function hasWork(state: RunState): boolean {
  const { kind } = statusOf(state);
  return kind === "queued" || kind === "starting" || kind === "running";
}

import type { EventDraft, QuestionState, RunFailureReason, RunState } from "@fabro/protocol";
import { closingEvent, msSince, steersDropped, undeliveredSteers, withTotals } from "@fabro/protocol";

export function interrupted(asked: QuestionState, reason: string): EventDraft {
  return closingEvent(asked, { kind: "interrupted" }, { reason });
}

/** Returns `terminal`, after events that close open questions and drop undelivered steers. Append them together. */
export function closeUnsettled(state: RunState, terminal: EventDraft): EventDraft[] {
  const lost = undeliveredSteers(state.steers);
  return [
    ...[...state.openQuestions].map((asked) => interrupted(asked, "run_ended")),
    ...(lost.length > 0 ? [steersDropped(lost, "run_ended")] : []),
    terminal,
  ];
}

/** The events that fail a run which has no worker to emit them. */
export function failure(state: RunState, reason: RunFailureReason, error: string): EventDraft[] {
  const duration_ms = state.startedAt === undefined ? 0 : msSince(state.startedAt);
  return closeUnsettled(state, withTotals({ event: "run.failed", properties: { error, reason, duration_ms } }, state));
}

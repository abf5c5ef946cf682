import type { EventDraft, QuestionState, RunFailureReason, RunState } from "@fabro/protocol";
import { closingEvent, msSince, steersDropped, undeliveredSteers, withSpending } from "@fabro/protocol";

export function interrupted(asked: QuestionState, reason: string): EventDraft {
  return closingEvent(asked, { kind: "interrupted" }, { reason });
}

/** `terminal` and what must share its write: nothing stays open, and no steer is left without a fate. */
export function closeUnsettled(state: RunState, terminal: EventDraft): EventDraft[] {
  const lost = undeliveredSteers(state.steers);
  return [
    ...[...state.openQuestions].map((asked) => interrupted(asked, "run_ended")),
    ...(lost.length > 0 ? [steersDropped(lost, "run_ended")] : []),
    terminal,
  ];
}

/** Ends a run that has no worker to do it. */
export function failure(state: RunState, reason: RunFailureReason, error: string): EventDraft[] {
  const duration_ms = state.startedAt === undefined ? 0 : msSince(state.startedAt);
  return closeUnsettled(
    state,
    withSpending({ event: "run.failed", properties: { error, reason, duration_ms } }, state.billing),
  );
}

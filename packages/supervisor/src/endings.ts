import { withSpending } from "@fabro/protocol/billing";
import { msSince, steersDropped } from "@fabro/protocol/drafts";
import type { EventDraft, PropertiesOf } from "@fabro/protocol/events";
import type { QuestionState } from "@fabro/protocol/question-state";
import type { RunState } from "@fabro/protocol/run-state";
import type { RunFailureReason } from "@fabro/protocol/shapes";
import { undeliveredSteers } from "@fabro/protocol/steers";

/** What every event that closes a question says about it. */
export function closingOf({ question, askedAt }: QuestionState): PropertiesOf<"interview.timeout"> {
  return {
    question_id: question.question_id,
    question: question.question,
    stage: question.stage,
    duration_ms: msSince(askedAt),
  };
}

export function interrupted(asked: QuestionState, reason: string): EventDraft {
  return { ...asked.scope, event: "interview.interrupted", properties: { ...closingOf(asked), reason } };
}

/** `terminal` and what must share its write: nothing stays open, and no steer is left without a fate. */
export function withLooseEnds(state: RunState, terminal: EventDraft): EventDraft[] {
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
  return withLooseEnds(
    state,
    withSpending({ event: "run.failed", properties: { error, reason, duration_ms } }, state.billing),
  );
}

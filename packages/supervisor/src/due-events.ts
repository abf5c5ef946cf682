import { msSince, notice } from "@fabro/protocol/drafts";
import type { EventDraft } from "@fabro/protocol/events";
import type { QuestionState } from "@fabro/protocol/question-state";
import { answerText, isYesOrNo } from "@fabro/protocol/questions";
import type { RunState } from "@fabro/protocol/run-state";
import type { Answer } from "@fabro/protocol/shapes";
import { hasWork, isBlocked } from "@fabro/protocol/status";
import { closingOf, failure, interrupted } from "./endings.ts";

function deadlineOf({ question, askedAt }: QuestionState): number {
  return Date.parse(askedAt) + (question.timeout_seconds ?? Number.POSITIVE_INFINITY) * 1000;
}

export function nextDeadline({ openQuestions }: RunState): number {
  return Math.min(...[...openQuestions].map(deadlineOf));
}

export function expiries({ openQuestions }: RunState): EventDraft[] {
  const actor = { kind: "system", system_kind: "timeout" } as const;
  return [...openQuestions]
    .filter((asked) => deadlineOf(asked) <= Date.now())
    .map((asked) => ({ ...asked.scope, actor, event: "interview.timeout", properties: closingOf(asked) }));
}

const STALE_AFTER_MS = 24 * 3_600_000;

/** For a supervisor that has just started: work that has lain for a day may no longer be wanted. */
export function pauseIfStale(state: RunState): EventDraft[] {
  if (!hasWork(state) || state.cancelRequested || msSince(state.lastEventAt) <= STALE_AFTER_MS) return [];
  const actor = { kind: "system", system_kind: "engine" } as const;
  return [
    notice(
      "warn",
      "stale_run_paused",
      `The run had lain for over 24 hours, so it came back paused. To go on: fabro unpause ${state.runId}`,
    ),
    { event: "run.pause.requested", actor, properties: { action: "pause" } },
    { event: "run.paused", actor, properties: {} },
  ];
}

/** Yes, else the first option, else a fixed text. */
function approval(asked: QuestionState): EventDraft {
  const { question } = asked;
  const key =
    isYesOrNo(question) && question.options.some((option) => option.key === "Y") ? "Y" : question.options[0]?.key;
  const choice: Answer = key === undefined ? { kind: "text", text: "auto-approved" } : { kind: "selected", key };
  const properties = { ...closingOf(asked), answer: answerText(choice), choice };
  return { ...asked.scope, actor: { kind: "system", system_kind: "engine" }, event: "interview.completed", properties };
}

/** The next events that the supervisor owes an unfinished run's journal. Once they are appended there may be more. */
export function dueEvents(state: RunState, hasWorker: boolean): EventDraft[] {
  if (state.cancelRequested) return hasWorker ? [] : failure(state, "cancelled", "The run was cancelled.");

  const expired = expiries(state);
  if (expired.length > 0) return expired;

  const isActive = ({ scope }: QuestionState): boolean =>
    [...state.activeStages].some(({ id }) => id === scope.stage_id);
  const abandoned = [...state.openQuestions].filter((asked) => asked.isMoot || !isActive(asked));
  if (abandoned.length > 0)
    return abandoned.map((asked) => interrupted(asked, asked.isMoot ? "call_interrupted" : "stage_ended"));

  const { auto_approve, dry_run } = state.spec.settings;
  const approved =
    auto_approve || dry_run ? [...state.openQuestions].filter(({ question }) => !question.needs_person) : [];
  if (approved.length > 0) return approved.map(approval);

  const blocked = isBlocked(state);
  if (blocked && !state.announcedBlocked)
    return [{ event: "run.blocked", properties: { blocked_reason: "human_input_required" } }];
  if (!blocked && state.announcedBlocked) return [{ event: "run.unblocked", properties: {} }];

  const isAtRest = blocked || !hasWorker;
  return state.pauseRequested && !state.paused && isAtRest ? [{ event: "run.paused", properties: {} }] : [];
}

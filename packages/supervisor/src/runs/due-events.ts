import type { Answer, EventDraft, QuestionState, RunState } from "@fabro/protocol";
import { closingEvent, hasWork, isBlocked, isYesOrNo, msSince, notice } from "@fabro/protocol";
import { failure, interrupted } from "./endings.ts";

function deadlineOf({ question, askedAt }: QuestionState): number {
  return Date.parse(askedAt) + (question.timeout_seconds ?? Number.POSITIVE_INFINITY) * 1000;
}

export function nextDeadline({ openQuestions }: RunState): number {
  return Math.min(...[...openQuestions].map(deadlineOf));
}

export function expiries({ openQuestions }: RunState, now = Date.now()): EventDraft[] {
  const actor = { kind: "system", system_kind: "timeout" } as const;
  return [...openQuestions]
    .filter((asked) => deadlineOf(asked) <= now)
    .map((asked) => ({ ...closingEvent(asked, { kind: "timeout" }), actor }));
}

const STALE_AFTER_MS = 24 * 3_600_000;

/** Called when a supervisor starts: a run that has been inactive for a day may no longer be wanted. */
export function pauseIfStale(state: RunState): EventDraft[] {
  if (!hasWork(state) || state.cancelRequested || msSince(state.lastEventAt) <= STALE_AFTER_MS) return [];
  const actor = { kind: "system", system_kind: "engine" } as const;
  return [
    notice(
      "warn",
      "stale_run_paused",
      `The run was inactive for over 24 hours, so fabro paused it. To go on: fabro unpause ${state.runId}`,
    ),
    { event: "run.pause.requested", actor, properties: { action: "pause" } },
    { event: "run.paused", actor, properties: {} },
  ];
}

/** The automatic answer: yes, else the first option, else a fixed text. */
function approval(asked: QuestionState): EventDraft {
  const { question } = asked;
  const key =
    isYesOrNo(question) && question.options.some((option) => option.key === "Y") ? "Y" : question.options[0]?.key;
  const choice: Answer = key === undefined ? { kind: "text", text: "auto-approved" } : { kind: "selected", key };
  return { ...closingEvent(asked, choice), actor: { kind: "system", system_kind: "engine" } };
}

/** The events that the supervisor must append next to an unfinished run. Call again after appending them. */
export function dueEvents(state: RunState, hasWorker: boolean, now: number): EventDraft[] {
  if (state.cancelRequested) return hasWorker ? [] : failure(state, "cancelled", "The run was cancelled.");

  const expired = expiries(state, now);
  if (expired.length > 0) return expired;

  const isActive = ({ scope }: QuestionState): boolean =>
    [...state.activeStages].some(({ id }) => id === scope.stage_id);
  const abandoned = [...state.openQuestions].filter((asked) => asked.isCallInterrupted || !isActive(asked));
  if (abandoned.length > 0)
    return abandoned.map((asked) => interrupted(asked, asked.isCallInterrupted ? "call_interrupted" : "stage_ended"));

  const { auto_approve, dry_run } = state.spec.settings;
  const approved =
    auto_approve || dry_run ? [...state.openQuestions].filter(({ question }) => !question.needs_person) : [];
  if (approved.length > 0) return approved.map(approval);

  const blocked = isBlocked(state);
  if (blocked && !state.announcedBlocked)
    return [{ event: "run.blocked", properties: { blocked_reason: "human_input_required" } }];
  if (!blocked && state.announcedBlocked) return [{ event: "run.unblocked", properties: {} }];

  const isIdle = blocked || !hasWorker;
  return state.pauseRequested && !state.paused && isIdle ? [{ event: "run.paused", properties: {} }] : [];
}

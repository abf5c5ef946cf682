import { stageScopeOf } from "../events/drafts.ts";
import type { RunEvent, Scope } from "../events/events.ts";
import type { Actor, Answer, Question } from "../events/values.ts";
import { selectorMatches } from "../ids.ts";
import { hasSteerFor, type SteerLedger } from "./steer-ledger.ts";

export interface QuestionState {
  question: Question;
  scope: Scope;
  askedAt: string;
  /** The tool call that the question is about. */
  callId?: string;
  /** That call was interrupted, so the supervisor is to close the question. */
  isCallInterrupted?: boolean;
  closed?: { answer: Answer; note?: string; actor?: Actor; answerId?: string };
}

export interface Questions {
  questions: Map<string, QuestionState>;
  openQuestions: Set<QuestionState>;
}

function interruptsCall(event: RunEvent, { callId, scope: { stage_id = "" } }: QuestionState): boolean {
  if (callId === undefined) return false;
  if (event.event === "run.interrupt") return event.properties.stage_ids.includes(stage_id);
  if (event.event === "undo.started") return event.stage_id === stage_id;
  if (event.event === "run.steer")
    return event.properties.kind === "interrupt" && selectorMatches(event.properties.stage ?? stage_id, stage_id);
  return event.event === "agent.tool.completed" && event.stage_id === stage_id && event.tool_call_id === callId;
}

/** `state.steers` must have been given the event already. */
export function applyToQuestions(state: Questions & { steers: SteerLedger }, event: RunEvent): void {
  for (const asked of state.openQuestions) asked.isCallInterrupted ||= interruptsCall(event, asked);
  openOrClose(state, event);
  // A steer ends an agent's wait for an answer, whichever of the two reached the journal first.
  if (event.event !== "run.steer" && event.event !== "interview.started") return;
  for (const asked of state.openQuestions)
    asked.isCallInterrupted ||= asked.question.agent_question !== undefined && hasSteerFor(state.steers, asked.scope);
}

function openOrClose(state: Questions, event: RunEvent): void {
  switch (event.event) {
    case "interview.started": {
      const asked = {
        question: event.properties,
        scope: stageScopeOf(event),
        askedAt: event.ts,
        callId: event.tool_call_id,
      };
      state.questions.set(event.properties.question_id, asked);
      state.openQuestions.add(asked);
      return;
    }
    case "interview.completed": {
      const { question_id, choice, note, answer_id } = event.properties;
      closeQuestion(state, question_id, { answer: choice, note, actor: event.actor, answerId: answer_id });
      return;
    }
    case "interview.timeout":
      closeQuestion(state, event.properties.question_id, { answer: { kind: "timeout" } });
      return;
    case "interview.interrupted":
      closeQuestion(state, event.properties.question_id, { answer: { kind: "interrupted" } });
      return;
  }
}

/** The first to close a question wins. */
function closeQuestion(state: Questions, questionId: string, closed: QuestionState["closed"]): void {
  const asked = state.questions.get(questionId);
  if (asked && state.openQuestions.delete(asked)) asked.closed = closed;
}

import type { Actor, Answer, AnswerRequest, EventDraft, QuestionState } from "@fabro/protocol";
import {
  allowsCall,
  answerText,
  closingEvent,
  excerpt,
  FabroError,
  matchAnswer,
  nameOfActor,
  shortId,
} from "@fabro/protocol";
import { ulid } from "ulid";
import { expiries } from "../runs/due-events.ts";
import type { Run } from "../runs/run.ts";

function howClosed({ answer, actor }: NonNullable<QuestionState["closed"]>): string {
  if (answer.kind === "timeout") return "its deadline passed";
  if (answer.kind === "interrupted") return "the run no longer waits for it";
  return `${nameOfActor(actor) ?? "fabro"} answered "${excerpt(answerText(answer), 60)}"`;
}

/** A denied call's result includes the note. An allowed call's result cannot, so its note becomes a steer. */
function steerFromNote(
  { question, scope }: QuestionState,
  choice: Answer,
  text: string | undefined,
  actor: Actor,
): EventDraft[] {
  if (!text || question.permits_tool === undefined || !allowsCall(choice)) return [];
  return [{ event: "run.steer", actor, properties: { steer_id: ulid(), text, kind: "append", stage: scope.stage_id } }];
}

/** Resolves once the answer is synced. The first to close a question wins. */
export function answerQuestion(run: Run, questionId: string, request: AnswerRequest, actor: Actor): Promise<void> {
  return run.exclusively(async (append) => {
    const asked = run.state.questions.get(questionId);
    if (!asked)
      throw new FabroError("question_not_found", `Run ${shortId(run.id)} has no question ${excerpt(questionId, 40)}.`);
    if (actor.kind === "agent" && asked.question.agent_question === undefined)
      throw new FabroError("person_needed", "Only a person can answer a gate or a permission question.");
    // The deadline decides, not whether its timer has fired yet.
    await append(expiries(run.state));
    const answer_id = request.answer_id ?? undefined;
    if (asked.closed) {
      if (answer_id !== undefined && asked.closed.answerId === answer_id) return;
      throw new FabroError("question_closed", `That question is closed: ${howClosed(asked.closed)}.`);
    }
    if (asked.isCallInterrupted)
      throw new FabroError("question_closed", "That question is closed: the run no longer waits for it.");
    if (run.state.cancelRequested)
      throw new FabroError("question_closed", "That question is closed: the run is being cancelled.");

    const matched = matchAnswer(asked.question, request);
    const choice: Answer = matched.kind === "text" ? { kind: "text", text: run.redact(matched.text) } : matched;
    const note = request.note ? run.redact(request.note) : undefined;
    const closing = closingEvent(asked, choice, { note, answer_id, claimed_by: request.by || undefined });
    await append([...steerFromNote(asked, choice, note, actor), { ...closing, actor }]);
  });
}

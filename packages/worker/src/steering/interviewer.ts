import type { InterviewPort } from "@fabro/engine";
import { type RunView, until } from "./run-view.ts";

/** Only the supervisor closes a question, even at its deadline, so there is no timer here. */
export function createInterviewer(view: RunView): InterviewPort {
  const { questions } = view.state;
  return {
    ask(scope, question) {
      const question_id = `q${questions.size + 1}`;
      view.emit({ ...scope, event: "interview.started", properties: { ...question, question_id } });
      return question_id;
    },
    answerTo: (questionId, signal) => until(view, signal, () => questions.get(questionId)?.closed),
    wasAnswered: (tool, key) =>
      [...questions.values()].some(
        ({ question, closed }) =>
          question.permits_tool === tool && closed?.answer.kind === "selected" && closed.answer.key === key,
      ),
  };
}

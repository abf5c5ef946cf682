import type { UndoResult } from "../events/step-events.ts";
import { excerpt, fence } from "../text.ts";
import { describeAnswer } from "./answers.ts";
import type { QuestionState } from "./question-state.ts";
import { filesOfSteps, type StepState } from "./steps.ts";

const MAX_COMMANDS = 20;
const MAX_LIST_LENGTH = 1000;

/** A list item for a question that a person or an agent answered, and nothing for any other. */
export function answerItem({ question, closed }: QuestionState): string[] {
  if (!closed?.actor || closed.actor.kind === "system") return [];
  const asked = excerpt([question.question, question.permits_tool && question.context_display].join(" "), 300);
  const answer = describeAnswer(question, closed.answer);
  return [`- ${asked} Answer: ${answer}${closed.note ? `. Their note: ${closed.note}` : ""}`];
}

/** The answers that people gave from the first of these steps on. Empty if there are none. */
export function answersSince(steps: readonly StepState[], questions: readonly QuestionState[]): string {
  const answers = questions.filter(({ askedAt }) => askedAt >= (steps[0]?.startedAt ?? "")).flatMap(answerItem);
  return answers.length > 0 ? `The operator's answers during the undone work still hold:\n${answers.join("\n")}` : "";
}

/** What the model is told in place of the undone steps. It names their commands and files, and none of their output. */
export function undoNote(
  steps: readonly StepState[],
  questions: readonly QuestionState[],
  { not_restored, kept_commits }: Pick<UndoResult, "not_restored" | "kept_commits">,
): string {
  const list = (paths: readonly string[]): string => excerpt(paths.slice(0, 100).join(", "), MAX_LIST_LENGTH);
  const files = filesOfSteps(steps).filter((path) => !not_restored.includes(path));
  const commands = steps.flatMap((step) => step.commands).map((command) => excerpt(command, 200));
  const shown = commands.slice(-MAX_COMMANDS);
  const paragraphs = [
    "The operator undid the work that you did after this point, and it was removed from this conversation.",
    files.length > 0 && `Its changes to these files were reversed: ${list(files)}`,
    not_restored.length > 0 &&
      `These could not be restored, so check them before you rely on them: ${list(not_restored)}`,
    kept_commits && "Its git commits are still in the history.",
    shown.length > 0 &&
      `It ran these commands${commands.length > shown.length ? ", among others" : ""}. Their effects on ignored files and outside the workspace remain:\n${fence(shown.join("\n"))}`,
    answersSince(steps, questions),
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}

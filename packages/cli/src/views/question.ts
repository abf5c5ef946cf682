import { describeOption, formatDuration, type OpenQuestion } from "@fabro/protocol";
import { commandLineFor } from "../self.ts";

/** The context is what there is to decide on, such as a plan. Leave it out where it has just been printed. */
export function describeQuestion(question: OpenQuestion, withContext = false): string {
  const { text, options, allow_freeform, timeout_seconds, question_type, context_display, permits_tool } = question;
  const deadline = timeout_seconds === null ? "" : ` (open for ${formatDuration(timeout_seconds * 1000)})`;
  // Nobody should allow a command without seeing it.
  const context =
    (withContext || permits_tool) && context_display ? context_display.split("\n").map((line) => `  | ${line}`) : [];
  const lines = [`? ${text}${deadline}`, ...context, ...options.map((option) => `    ${describeOption(option)}`)];
  if (question_type === "multi_select") lines.push("    (one or more, separated by commas)");
  if (allow_freeform)
    lines.push(options.length > 0 ? "    or answer in your own words" : "    Answer in your own words.");
  return lines.join("\n");
}

export function answerCommand(runId: string, question: OpenQuestion): string {
  const answer = question.options.length > 0 ? "KEY" : '"your answer"';
  return commandLineFor(`answer ${runId} ${answer} --question ${question.id}`);
}

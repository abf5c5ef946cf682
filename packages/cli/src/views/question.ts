import type { OpenQuestion } from "@fabro/protocol/api";
import { describeOption } from "@fabro/protocol/questions";
import { formatDuration } from "@fabro/protocol/text";
import { pasteable } from "../self.ts";

export function describeQuestion({
  text,
  options,
  allow_freeform,
  timeout_seconds,
  question_type,
}: OpenQuestion): string {
  const deadline = timeout_seconds === null ? "" : ` (open for ${formatDuration(timeout_seconds * 1000)})`;
  const lines = [`? ${text}${deadline}`, ...options.map((option) => `    ${describeOption(option)}`)];
  if (question_type === "multi_select") lines.push("    (one or more, separated by commas)");
  if (allow_freeform)
    lines.push(options.length > 0 ? "    or answer in your own words" : "    Answer in your own words.");
  return lines.join("\n");
}

export function answerCommand(runId: string, question: OpenQuestion): string {
  const answer = question.options.length > 0 ? "KEY" : '"your answer"';
  return pasteable(`answer ${runId} ${answer} --question ${question.id}`);
}

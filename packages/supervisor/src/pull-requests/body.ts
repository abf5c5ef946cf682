import { shownStages, spentIn } from "@fabro/format";
import {
  describeAnswer,
  excerpt,
  fence,
  formatDuration,
  formatTokens,
  formatUsd,
  keepHeadAndTail,
  keepHeadAndTailLines,
  microsOf,
  type RunState,
} from "@fabro/protocol";

/** Four sections of this size stay under GitHub's limit of 65,536 characters. */
const MAX_SECTION_BYTES = 15_000;
const MAX_STAGES = 100;

/** Fenced, so that the text cannot mention a person, close an issue or load an image. */
function section(title: string, text: string): string[] {
  return text === "" ? [] : [`## ${title}`, fence(keepHeadAndTail(text, MAX_SECTION_BYTES))];
}

export function pullRequestBody(state: RunState): string {
  const { runId, spec, steers, questions, billing, durationMs = 0 } = state;
  const stages = shownStages(state).map(({ id, status, durationMs: took = 0 }) =>
    [`${id}: ${status.replace("_", " ")}`, formatDuration(took), ...spentIn(state, id)].join(", "),
  );
  const delivered = [...steers.all.values()].filter(({ givenTo }) => givenTo.length > 0);
  const answers = [...questions.values()].flatMap(({ question, closed }) => {
    if (!closed?.actor || closed.answer.kind === "interrupted") return [];
    const by = closed.actor.kind === "user" ? closed.actor.login : "automatically";
    return `${excerpt(question.question, 300)}\n  ${by}: ${describeAnswer(question, closed.answer)}${closed.note ? ` (${closed.note})` : ""}`;
  });
  const cost = `${formatUsd(microsOf(billing.total))}, for ${formatTokens(billing.total.tokens.total_tokens)} tokens, in ${formatDuration(durationMs)}.`;
  return [
    ...section("Goal", spec.goal),
    ...section("Left out, because they hold a secret", excerpt(state.secretFiles.join(", "), 1000)),
    ...section("Stages", keepHeadAndTailLines(stages.join("\n"), MAX_STAGES)),
    ...section("Steers", delivered.map(({ text, givenTo }) => `to ${givenTo.join(", ")}: ${text}`).join("\n")),
    ...section("Answers", answers.join("\n")),
    "## Cost",
    cost,
    `Made by fabro run ${runId}.`,
  ].join("\n\n");
}

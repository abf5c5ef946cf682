import { shownStages, spentIn } from "@fabro/format";
import {
  describeAnswer,
  excerpt,
  fence,
  formatDuration,
  formatTokens,
  formatUsd,
  hasSucceeded,
  keepHeadAndTail,
  keepHeadAndTailLines,
  nameOfActor,
  type RunState,
  statusOf,
} from "@fabro/protocol";
import { REVIEW_INTRO } from "./feedback.ts";

/** Four sections of this size and the description stay under GitHub's limit of 65,536 characters. */
const MAX_SECTION_BYTES = 8000;
const [START, END] = ["<!-- fabro -->", "<!-- /fabro -->"];
const MAX_STAGES = 100;

/** Fenced, so that the text cannot mention a person, close an issue or load an image. */
function section(title: string, text: string): string[] {
  return text === ""
    ? []
    : [`**${title}**`, fence(keepHeadAndTail(text.replaceAll("fabro -->", "fabro"), MAX_SECTION_BYTES))];
}

/** What all the runs in the workspace spent. Null if a price is unknown. */
export interface Totals {
  usdMicros: number | null;
  tokens: number;
  durationMs: number;
}

/** The folded section of a pull request's body. */
export function detailsOf(state: RunState, totals: Totals): string {
  const { runId, spec, steers, questions } = state;
  const stages = shownStages(state).map(({ id, status, durationMs: took = 0 }) =>
    [`${id}: ${status.replace("_", " ")}`, formatDuration(took), ...spentIn(state, id)].join(", "),
  );
  const delivered = [...steers.all.values()].filter(({ givenTo }) => givenTo.length > 0);
  const answers = [...questions.values()].flatMap(({ question, closed }) => {
    if (!closed?.actor || closed.answer.kind === "interrupted") return [];
    const by = nameOfActor(closed.actor) ?? "automatically";
    return `${excerpt(question.question, 300)}\n  ${by}: ${describeAnswer(question, closed.answer)}${closed.note ? ` (${closed.note})` : ""}`;
  });
  const cost = `${formatUsd(totals.usdMicros)}, ${formatTokens(totals.tokens)} tokens and ${formatDuration(totals.durationMs)}, for all rounds.`;
  const warning = hasSucceeded(statusOf(state)) ? "" : "**The run that made this did not succeed.**\n\n";
  return [
    `${START}\n${warning}<details>\n<summary>How this was made</summary>`,
    ...section("Goal", spec.goal),
    ...section("Left out, because they hold a secret", excerpt(state.secretFiles.join(", "), 1000)),
    ...section("Stages", keepHeadAndTailLines(stages.join("\n"), MAX_STAGES)),
    ...section(
      "Steers",
      delivered
        .map(
          ({ text, givenTo }) =>
            `to ${givenTo.join(", ")}: ${text.startsWith(REVIEW_INTRO) ? "(a round of this review)" : text}`,
        )
        .join("\n"),
    ),
    ...section("Answers", answers.join("\n")),
    `**Cost:** ${cost}`,
    `Made by fabro run ${runId}.`,
    `</details>\n${END}`,
  ].join("\n\n");
}

/** `body` with a new folded section. What people have written around it stays, and so does its removal. */
export function withDetails(body: string, details: string): string {
  const [start, end] = [body.lastIndexOf(START), body.lastIndexOf(END)];
  return start === -1 || end < start ? body : body.slice(0, start) + details + body.slice(end + END.length);
}

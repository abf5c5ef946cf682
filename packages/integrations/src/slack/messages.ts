// What fabro posts. Text from a run is escaped and marked verbatim, so it can mention nobody.
import { briefStages, briefStatus, describeSpending, markOf, problemOf } from "@fabro/format";
import type { Question, RunSummary } from "@fabro/protocol";
import {
  describeOption,
  excerpt,
  isFinished,
  keepHeadAndTail,
  PERMISSION_OPTIONS,
  shortId,
  splitAccelerator,
} from "@fabro/protocol";

/** Slack's limits are 3,000 for a section and 75 for a button. */
const MAX_SECTION_LENGTH = 2900;
const MAX_BUTTON_LENGTH = 75;
const MAX_BUTTONS_IN_ROW = 25;
/** Slack refuses a message whose blocks hold much over 12,000 characters. */
const MAX_CONTEXT_LENGTH = 8000;

export interface Message {
  /** For notifications. */
  text: string;
  blocks: object[];
}

export const HOW_TO_STEER =
  "Reply in this thread to steer it. Begin with `stop:` to interrupt, `later:` for a follow-up, or `undo:` to take back its last step.";

/** The joiner keeps `@channel` from being read as a mention, and a run of backticks from closing a code block. */
export const escaped = (text: string): string =>
  text
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    .replace(/@(?=channel|here|everyone)|`(?=``)/g, "$&\u2060");

const markup = (text: string): object => ({ type: "mrkdwn", text, verbatim: true });
const section = (text: string): object => ({ type: "section", text: markup(text) });
const small = (text: string): object => ({ type: "context", elements: [markup(text)] });

/** Escapes `text`, and cuts it to fit. */
function fitted(text: string, length = MAX_SECTION_LENGTH): string {
  const whole = escaped(text);
  return whole.length <= length ? whole : `${whole.slice(0, length - 1).replace(/&\w*$|[\ud800-\udbff]$/, "")}…`;
}

/** In code blocks, where Slack hides no `*` or `_`. */
function codeBlocks(text: string): object[] {
  const pieces = escaped(text).match(/(?:&\w+;|[^&]){1,580}/gsu) ?? [];
  const sections: string[] = [];
  for (const piece of pieces) {
    if (sections.length > 0 && (sections.at(-1) ?? "").length + piece.length <= MAX_SECTION_LENGTH)
      sections[sections.length - 1] += piece;
    else sections.push(piece);
  }
  return sections.map((each) => section(`\`\`\`\n${each}\n\`\`\``));
}

function buttonRows(blockId: string, options: readonly { key: string; label: string }[]): object[] {
  const buttons = options.map(({ key, label }, at) => ({
    type: "button",
    action_id: `option ${at}`,
    value: key,
    text: { type: "plain_text", text: fitted(label || key, MAX_BUTTON_LENGTH), emoji: false },
  }));
  return Array.from({ length: Math.ceil(buttons.length / MAX_BUTTONS_IN_ROW) }, (_, row) => ({
    type: "actions",
    block_id: `${blockId} ${row}`,
    elements: buttons.slice(row * MAX_BUTTONS_IN_ROW, (row + 1) * MAX_BUTTONS_IN_ROW),
  }));
}

export function headerOf(run: RunSummary): Message {
  const facts = [
    briefStatus(run),
    briefStages(run),
    run.repository.name,
    `run ${run.name ?? shortId(run.run_id)}`,
    run.parent?.depth && `child of ${shortId(run.parent.run_id)}`,
    ...describeSpending(run.total_tokens, run.total_usd_micros, run.estimated).slice(1),
  ];
  const problem = problemOf(run);
  const title = `${markOf(run)[0]} ${escaped(run.title)}`;
  return {
    text: `${title} (${briefStatus(run)})`,
    blocks: [
      section(`*${title}*\n${fitted(facts.filter(Boolean).join(" · "), 500)}`),
      ...(problem ? [section(fitted(problem, 1000))] : []),
      ...(isFinished(run.status) ? [] : [small(HOW_TO_STEER)]),
    ],
  };
}

export function noteOf(text: string, code?: string): Message {
  return {
    text: fitted(text),
    blocks: [section(fitted(text)), ...codeBlocks(keepHeadAndTail(code ?? "", MAX_CONTEXT_LENGTH))],
  };
}

export function offerToContinue(blockId: string): Message {
  const { text, blocks } = noteOf("The run has ended, so this was not sent. Continue the run with it?");
  return { text, blocks: [...blocks, ...buttonRows(blockId, [{ key: "continue", label: "Continue" }])] };
}

const isCut = ({ context_display = "" }: Question): boolean => escaped(context_display).length > MAX_CONTEXT_LENGTH;

/** Nobody should allow a command that they cannot see the whole of, so then this is only Deny. */
export function optionsOffered(question: Question): Question["options"] {
  return question.permits_tool && isCut(question) ? PERMISSION_OPTIONS.slice(-1) : question.options;
}

/** With `outcome`, that stands where the buttons were. `mention` is a member id. */
export function questionMessage(
  question: Question,
  { blockId, runId, mention, outcome }: { blockId: string; runId: string; mention?: string; outcome?: string },
): Message {
  const { context_display: context = "", to, allow_freeform, question_type } = question;
  const text = `${mention ? `<@${mention}> ` : to ? `For ${fitted(to, 100)}: ` : ""}${fitted(question.question, 2700)}`;
  const shown = [
    section(text),
    ...codeBlocks(isCut(question) ? keepHeadAndTail(context, MAX_CONTEXT_LENGTH / 2) : context),
  ];
  if (outcome !== undefined) return { text, blocks: [...shown, section(fitted(outcome))] };

  const options = optionsOffered(question);
  const labels = options.map(({ key, label }) => ({ key, label: splitAccelerator(label).text }));
  const isListed =
    question_type === "multi_select" || labels.some(({ label }) => escaped(label).length > MAX_BUTTON_LENGTH);
  const hints = [
    isCut(question) && `This is cut. See all of it with \`fabro questions ${shortId(runId)}\`.`,
    question_type === "multi_select" && "To choose several, reply with `answer:` and their keys.",
    allow_freeform && "To answer in your own words, reply with `answer:` and your text.",
  ].filter(Boolean);
  return {
    text,
    blocks: [
      ...shown,
      ...(isListed ? [section(fitted(options.map((option) => excerpt(describeOption(option), 300)).join("\n")))] : []),
      ...buttonRows(blockId, labels),
      ...(hints.length > 0 ? [small(hints.join(" "))] : []),
    ],
  };
}

import type { AnswerRequest } from "../api/messages.ts";
import { FabroError } from "../errors.ts";
import { msSince } from "../events/drafts.ts";
import type { EventDraft } from "../events/events.ts";
import type { Answer, Question, QuestionOption } from "../events/values.ts";
import { normalizeLabel, splitAccelerator } from "../spec/labels.ts";
import { excerpt } from "../text.ts";
import type { QuestionState } from "./question-state.ts";

export function describeOption({ key, label }: QuestionOption): string {
  return `[${key}] ${splitAccelerator(label).text}`;
}

export function findOption({ options }: Question, text: string): QuestionOption | undefined {
  const wanted = text.trim().toLowerCase();
  const label = normalizeLabel(text);
  return (
    options.find(({ key }) => key.toLowerCase() === wanted) ??
    options.find((option) => splitAccelerator(option.label).key?.toLowerCase() === wanted) ??
    options.find((option) =>
      [option.label.trim(), describeOption(option)].some((form) => form.toLowerCase() === wanted),
    ) ??
    // "[B] Approve" names two options at once, so a key that is given has to agree.
    (splitAccelerator(text).key ? undefined : options.find((option) => normalizeLabel(option.label) === label))
  );
}

function refuse(question: Question, text: string): never {
  const choices = question.options.map(describeOption).join(", ");
  const cause = text.trim() === "" ? "The answer is blank." : `"${excerpt(text, 60)}" matches no option.`;
  throw new FabroError(
    "invalid_answer",
    choices ? `${cause} Choose one of: ${choices}.` : `${cause} Type your answer as text.`,
  );
}

function select(question: Question, texts: readonly string[]): Answer {
  const keys = [...new Set(texts.map((text) => (findOption(question, text) ?? refuse(question, text)).key))];
  const [key] = keys;
  if (key === undefined) return refuse(question, "");
  if (question.question_type === "multi_select") return { kind: "multi_selected", keys };
  if (keys.length > 1) throw new FabroError("invalid_answer", "This question takes one option, not several.");
  return { kind: "selected", key };
}

function matchText(question: Question, text: string): Answer {
  if (findOption(question, text)) return select(question, [text]);
  const word = text.trim().toLowerCase();
  if (isYesOrNo(question) && (word === "yes" || word === "no")) return select(question, [word.charAt(0)]);
  const picks =
    question.question_type === "multi_select"
      ? text.split(text.includes(",") ? "," : /\s+/).filter((pick) => pick.trim())
      : [];
  if (picks.length > 0 && (!question.allow_freeform || picks.every((pick) => findOption(question, pick))))
    return select(question, picks);
  if (question.allow_freeform && text.trim() !== "") return { kind: "text", text: text.trim() };
  return refuse(question, text);
}

/** Only here do the keys Y and N stand for yes and no: elsewhere N is also the first letter of "Next". */
export function isYesOrNo({ question_type }: { question_type?: Question["question_type"] }): boolean {
  return question_type === "yes_no" || question_type === "confirmation";
}

/** What a request means for this question. Throws `invalid_answer` rather than guess. */
export function matchAnswer(question: Question, request: AnswerRequest): Answer {
  switch (request.kind) {
    case "yes":
    case "no":
      return matchText(question, request.kind);
    case "selected":
      return select(question, [request.option_key ?? ""]);
    case "multi_selected":
      return select(question, request.option_keys ?? []);
    case "text":
      return matchText(question, request.text ?? "");
  }
  if (request.selected_option_key) return select(question, [request.selected_option_key]);
  if (request.selected_option_keys?.length) return select(question, request.selected_option_keys);
  return matchText(question, request.value ?? "");
}

/** Joins any free text that was typed into the note that accompanies a chosen option. */
export function noteOf(...typed: string[]): string | undefined {
  return (
    typed
      .map((text) => text.trim())
      .filter(Boolean)
      .join("\n") || undefined
  );
}

/** An answer as one string: the key, the keys or the text. */
export function answerText(answer: Answer): string {
  switch (answer.kind) {
    case "selected":
      return answer.key;
    case "multi_selected":
      return answer.keys.join(",");
    case "text":
      return answer.text;
    default:
      return answer.kind;
  }
}

/** An answer for a reader, with the keys and labels of its options, or with what `describe` makes of each. */
export function describeAnswer({ options }: Question, answer: Answer, describe = describeOption): string {
  const keys = answer.kind === "multi_selected" ? answer.keys : answer.kind === "selected" ? [answer.key] : [];
  const chosen = options.filter(({ key }) => keys.includes(key));
  return chosen.map(describe).join(", ") || answerText(answer);
}

export const ALLOW_FOR_RUN_KEY = "R";
const ONCE = "O";
export const PERMISSION_OPTIONS = [
  { key: ONCE, label: "Once" },
  { key: ALLOW_FOR_RUN_KEY, label: "For this run" },
  { key: "D", label: "Deny" },
];

/** Whether the answer to a permission question allows the call. */
export function allowsCall(answer: Answer): boolean {
  return answer.kind === "selected" && (answer.key === ONCE || answer.key === ALLOW_FOR_RUN_KEY);
}

/** The event that closes a question with this answer. */
export function closingEvent(
  { question: { question_id, question, stage }, scope, askedAt }: QuestionState,
  choice: Answer,
  more: { note?: string; answer_id?: string; claimed_by?: string; reason?: string } = {},
): EventDraft {
  const closing = { question_id, question, stage, duration_ms: msSince(askedAt) };
  if (choice.kind === "timeout") return { ...scope, event: "interview.timeout", properties: closing };
  if (choice.kind === "interrupted")
    return { ...scope, event: "interview.interrupted", properties: { ...closing, reason: more.reason ?? "" } };
  return {
    ...scope,
    event: "interview.completed",
    properties: { ...closing, answer: answerText(choice), choice, ...more },
  };
}

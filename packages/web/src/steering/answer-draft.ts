import type { QuestionState } from "@fabro/protocol";
import { type Stored, stored } from "../data/stored.ts";
import { changeDraft } from "./draft.ts";

export interface Typed {
  words: string;
  note: string;
}

/** What is typed and ticked for one question. `sent` is the text as it was when an answer was last submitted. */
export interface AnswerDraft extends Typed {
  ticked?: string[];
  sent?: Typed & { answerId: string };
}

const NOTHING: AnswerDraft = { words: "", note: "" };
const MOVED = "The question was closed from elsewhere, or before you had finished, so what you typed for it is here.";

export function answerDraft(runId: string, { question }: QuestionState): Stored<AnswerDraft> {
  return stored(`answer ${runId} ${question.question_id}`, NOTHING);
}

/** Moves to the composer whatever was typed for a closed question and was not in the answer that closed it. */
export function rescueDraft(runId: string, asked: QuestionState): void {
  const draft = answerDraft(runId, asked);
  const { sent, ...typed } = draft.get();
  const delivered = sent?.answerId === asked.closed?.answerId ? sent : undefined;
  const left = (["words", "note"] as const)
    .filter((part) => typed[part] !== delivered?.[part])
    .map((part) => typed[part].trim())
    .filter(Boolean);
  if (left.length > 0)
    changeDraft(runId, ({ text }) => ({ text: [text, ...left].filter(Boolean).join("\n"), note: MOVED }));
  draft.set(NOTHING);
}

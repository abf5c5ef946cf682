import type { QuestionState } from "@fabro/protocol";
import { passToComposer, stored } from "./draft.ts";

export interface Typed {
  words: string;
  note: string;
}

/** The text typed for one question. `sent` is the text as it was when an answer was last submitted. */
export interface AnswerDraft extends Typed {
  sent?: Typed & { answerId: string };
}

const keyOf = (runId: string, { question }: QuestionState): string => `answer ${runId} ${question.question_id}`;

export function answerDraft(runId: string, asked: QuestionState): ReturnType<typeof stored<AnswerDraft>> {
  return stored<AnswerDraft>(keyOf(runId, asked), { words: "", note: "" });
}

/** Moves to the composer whatever was typed for a closed question and was not in the answer that closed it. */
export function rescueDraft(runId: string, asked: QuestionState): void {
  const { sent, ...typed } = answerDraft(runId, asked).get();
  const delivered = sent?.answerId === asked.closed?.answerId ? sent : undefined;
  const left = (["words", "note"] as const).filter((part) => typed[part] !== delivered?.[part]);
  const text = left
    .map((part) => typed[part].trim())
    .filter(Boolean)
    .join("\n");
  if (text !== "") passToComposer(text);
  sessionStorage.removeItem(keyOf(runId, asked));
}

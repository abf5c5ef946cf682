import { type FileDiff, type LineComment, MAX_COMMENT_LINES, steerTextProblem } from "@fabro/protocol";
import { type Stored, stored } from "../data/stored.ts";
import { changeDraft } from "../steering/draft.ts";
import { pathOn, quoteOf, type Range } from "./lines.ts";

/** A comment that is being written. It has its file's diff as it was then, since the agent may go on changing it. */
export interface OpenComment extends Range {
  file: FileDiff;
  text: string;
  /** The comment that it replaces. */
  edited?: LineComment;
}

export const openCommentOf = (runId: string): Stored<OpenComment | null> =>
  stored<OpenComment | null>(`comment ${runId}`, null);

function problemWith(comment: OpenComment): string | undefined {
  if (comment.end_line - comment.line >= MAX_COMMENT_LINES)
    return `A comment covers ${MAX_COMMENT_LINES} lines at most.`;
  if (quoteOf(comment.file, comment) === undefined)
    return "A comment needs lines that the diff shows, with no gap between them.";
  return steerTextProblem(comment.text.trim());
}

/** Moves the open comment to the composer, if it has any text. Returns the problem if it cannot be sent. */
export function addOpenComment(runId: string): string | undefined {
  const open = openCommentOf(runId).get();
  if (!open?.text.trim()) return undefined;
  const problem = problemWith(open);
  if (problem) return problem;
  const { file, side, line, end_line, text, edited } = open;
  const made = { path: pathOn(file, side), side, line, end_line, text: text.trim(), quote: quoteOf(file, open) };
  const isKept = (comment: LineComment): boolean => JSON.stringify(comment) !== JSON.stringify(edited);
  changeDraft(runId, ({ comments }) => ({ comments: [...comments.filter(isKept), made] }));
  openCommentOf(runId).set(null);
  return undefined;
}

import type { LineComment } from "../events/values.ts";
import { MAX_STEER_CHARACTERS } from "../limits.ts";
import { characterCount, plural } from "../text.ts";

/** Why `text`, already trimmed, cannot be a steer; undefined if it can. */
export function steerTextProblem(text: string): string | undefined {
  if (text === "") return "The steer text is blank.";
  const length = characterCount(text);
  return length > MAX_STEER_CHARACTERS
    ? `The steer text has ${length} characters and the limit is ${MAX_STEER_CHARACTERS}. Send long text as an attachment.`
    : undefined;
}

/** Such as `src/cart.ts:40-52`. */
export function placeOf({ path, line, end_line = line }: LineComment): string {
  return `${path}:${line}${end_line === line ? "" : `-${end_line}`}`;
}

/** The text of a steer that was sent with comments alone. */
export function textForComments(comments: readonly LineComment[]): string {
  return `${plural(comments.length, "comment")} on the code.`;
}

/** The text of a steer that was sent with an attachment alone. */
export const TEXT_FOR_ATTACHMENT = "Take the attached input into account.";

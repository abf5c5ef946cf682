import { MAX_STEER_CHARACTERS } from "../limits.ts";
import { characterCount } from "../text.ts";

/** Why `text`, already trimmed, cannot be a steer; undefined if it can. */
export function steerTextProblem(text: string): string | undefined {
  if (text === "") return "The steer text is blank.";
  const length = characterCount(text);
  return length > MAX_STEER_CHARACTERS
    ? `The steer text has ${length} characters and the limit is ${MAX_STEER_CHARACTERS}. Send long text as an attachment.`
    : undefined;
}

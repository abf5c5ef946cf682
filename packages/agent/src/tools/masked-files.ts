// The model sees a file with its secrets masked, and writes it back that way.
import { SecretMasks } from "@fabro/protocol";
import { asBytes } from "../files/text-format.ts";
import type { ToolContext } from "./tool.ts";

/** Its content has one character for each byte. */
interface MaskedFile {
  name: string;
  content: string;
}
type Context = Pick<ToolContext, "redactor">;
type Change = (content: string) => string;

/** The key whose value is at `at`: the start of that line, up to the first `=` or `:`. */
function keyAt(text: string, at: number): string {
  const [start = ""] = text.slice(text.lastIndexOf("\n", at - 1) + 1, at).split(/[=:]/, 1);
  return start.replace(/^[-\s#\xEF\xBB\xBF]*(?:export\s+)?|["'\s]/g, "");
}

function placesOf(masks: SecretMasks, text: string): Set<string> {
  const places = new Set<string>();
  masks.replaceMasks(text, (mask, _, at) => {
    places.add(`${mask} ${keyAt(text, at)}`);
    return mask;
  });
  return places;
}

/** Throws if a mask was misspelt, renamed or split, since writing it would lose the secret for good. */
function checkNoMaskIsLeft({ name, content }: MaskedFile, changed: string, { redactor }: Context): string {
  const count = (text: string): number => text.split("REDACTED").length;
  const text = Buffer.from(content, "latin1").toString();
  if (count(changed) > count(content) && redactor.text(text) !== text)
    throw new Error(
      `${name} holds secrets, and you have changed a mask or made one up. Copy each mask exactly as you read it.`,
    );
  return changed;
}

/** Makes a change to a file. If the model's text has a mask, the change is made to what the model saw. */
export function changeFile(file: MaskedFile, modelText: string, context: Context, change: Change): string {
  if (context.redactor.masksIn(modelText).length > 0) return changeAsSeen(file, context, change);
  return checkNoMaskIsLeft(file, change(file.content), context);
}

/** Applies `change` to the masked text, then restores each secret, but only under its original key in this file. */
export function changeAsSeen(file: MaskedFile, context: Context, change: Change): string {
  const [{ name, content }, { redactor }] = [file, context];
  const masks = new SecretMasks(redactor.secrets.map((secret) => ({ ...secret, value: asBytes(secret.value) })));
  const seen = masks.text(content);
  const [before, literal] = [placesOf(masks, seen), placesOf(masks, content)];
  const changed = change(seen);
  const restored = masks.replaceMasks(changed, (mask, value, at) => {
    const place = `${mask} ${keyAt(changed, at)}`;
    if (literal.has(place)) return mask;
    if (before.has(place) || masks.isPublic(value)) return value;
    throw new Error(
      `${mask} stands for a secret, and is put back only in the file that held it, under the same key. Nothing was written to ${name}. ` +
        "Have the program read the variable instead, or copy the line with the shell.",
    );
  });
  return checkNoMaskIsLeft(file, restored, context);
}

// Preserves what read_file hides from the model: line endings, the byte order mark and the encoding.
// File contents are byte strings here, one character for each byte, so that bytes which are not UTF-8 survive an edit.
import { isUtf8 } from "node:buffer";
import { diffArrays } from "diff";

export const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

const BYTE_ORDER_MARK = asBytes("\uFEFF");
/** Past this many changed lines, the file is treated as rewritten, because diffing it would take seconds. */
const MAX_DIFF_LINES = 2000;

export const withLf = (text: string): string => text.replaceAll("\r\n", "\n");
const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

export function splitByteOrderMark(content: string): [mark: string, body: string] {
  const mark = content.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
  return [mark, content.slice(mark.length)];
}

/** The ending that most lines have, and that new lines get. */
export function usualLineEnding(content: string): string {
  return content.split("\r\n").length > content.split(/(?<!\r)\n/).length ? "\r\n" : "\n";
}

/** Unchanged lines keep their line ending. Other lines get `ending`, unless they already end in CRLF. */
export function keepLineEndings(before: string, after: string, ending: string): string {
  const withEnding = (text: string): string => text.replace(/(?<!\r)\n/g, ending);
  const isUniform = withEnding(withLf(before)) === before;
  if (isUniform) return withEnding(after);
  const oldLines = linesOf(before);
  const changes = diffArrays(oldLines.map(withLf), linesOf(after), { maxEditLength: MAX_DIFF_LINES });
  if (!changes) return withEnding(after);
  let result = "";
  let next = 0;
  for (const { added, removed, value } of changes) {
    if (added) result += withEnding(value.join(""));
    else if (!removed) result += oldLines.slice(next, next + value.length).join("");
    if (!added) next += value.length;
  }
  return result;
}

/** `after` with the byte order mark and the line endings of the file that it replaces. */
export function inFormatOf(before: string, after: string): string {
  const [oldMark, oldBody] = splitByteOrderMark(before);
  const [newMark, newBody] = splitByteOrderMark(after);
  return (oldMark || newMark) + keepLineEndings(oldBody, newBody, usualLineEnding(oldBody));
}

/** Replaces each `from` with `to`. A newline in `from` matches either ending, and all else keeps its bytes. */
export function replaceText(content: string, from: string, to: string): { content: string; count: number } {
  // read_file shows no CR, so a model that spells one out means these very bytes.
  if (from.includes("\r") && content.includes(from)) {
    const between = content.split(from);
    return { content: between.join(to), count: between.length - 1 };
  }
  const ending = usualLineEnding(content);
  const wanted = withLf(from);
  let position = 0;
  /** Takes the next `length` characters as the model saw them, where CRLF counts as one. */
  const take = (length: number): string => {
    const start = position;
    for (let left = length; left > 0; left--) position += content.startsWith("\r\n", position) ? 2 : 1;
    return content.slice(start, position);
  };
  const parts = withLf(content)
    .split(wanted)
    .map(({ length }, index) => (index > 0 ? keepLineEndings(take(wanted.length), to, ending) : "") + take(length));
  return { content: parts.join(""), count: parts.length - 1 };
}

/** Throws if `newText` would mix two encodings in the file, whose own encoding cannot be detected. */
export function checkEncoding(name: string, content: string, newText: string): void {
  const [character] = /\P{ASCII}/u.exec(newText) ?? [];
  if (character !== undefined && !isUtf8(Buffer.from(content, "latin1")))
    throw new Error(
      `${name} is not UTF-8 (it may be Latin-1), and writing "${character}" as UTF-8 would corrupt it. ` +
        "Edit with ASCII text only, which keeps the other bytes, or convert the file with iconv first.",
    );
}

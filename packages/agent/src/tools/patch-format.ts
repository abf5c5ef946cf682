import { asBytes, splitByteOrderMark, usualLineEnding } from "../files/text-format.ts";

export interface Hunk {
  /** The `@@` lines that locate the hunk, outermost first, such as a class and then a method. */
  anchors: string[];
  lines: { mark: string; text: string }[];
  isAtEnd: boolean;
}

export interface FileChange {
  action: string;
  path: string;
  moveTo?: string;
  hunks: Hunk[];
}

/** Reads the V4A format, in which OpenAI's models are trained to write changes. */
export function parsePatch(patch: string): FileChange[] {
  const [, body] =
    /^\*\*\* Begin Patch[ \t]*\n(.*?)\n\*\*\* End Patch/ms.exec(patch.replaceAll("\r\n", "\n").trimStart()) ?? [];
  if (body === undefined)
    throw new Error('A patch starts with the line "*** Begin Patch" and ends with "*** End Patch".');
  const changes: FileChange[] = [];
  for (const line of body.replace(/\n+(?=\n\*\*\* |$)/g, "").split("\n")) {
    const [, action, path = ""] = /^\*\*\* (Add|Update|Delete) File: (.+)$/.exec(line) ?? [];
    if (action) {
      changes.push({ action, path: path.trim(), hunks: [] });
      continue;
    }
    const change = changes.at(-1);
    if (!change) throw new Error(`A patch names a file before anything else, and this has: ${line}`);
    if (line.startsWith("*** Move to: ")) {
      change.moveTo = line.slice("*** Move to: ".length).trim();
      continue;
    }
    let hunk = change.hunks.at(-1);
    if (!hunk || (line.startsWith("@@") && hunk.lines.length > 0)) {
      hunk = { anchors: [], lines: [], isAtEnd: false };
      change.hunks.push(hunk);
    }
    if (line.startsWith("@@")) hunk.anchors.push(line.replace(/^@@(?: -\d+(?:,\d+)? \+\d+(?:,\d+)? @@)?/, "").trim());
    else if (line.trim() === "*** End of File") hunk.isAtEnd = true;
    else if (/^(?:[ +-]|$)/.test(line)) hunk.lines.push({ mark: line[0] ?? " ", text: line.slice(1) });
    else throw new Error(`Each line of a change starts with a space, + or -, and this does not: ${line}`);
  }
  if (changes.length === 0) throw new Error("The patch changes no file.");
  return changes;
}

/** Tries an exact match, then one that ignores trailing whitespace, then one that ignores leading whitespace too. */
function find(lines: readonly string[], wanted: readonly string[], from: number): number {
  for (const spaces of [/\r?\n$/, /[ \t\r\n]+$/, /^[ \t]+|[ \t\r\n]+$/g]) {
    const [have, want] = [lines, wanted].map((side) => side.map((line) => line.replace(spaces, "")));
    for (let at = from; at + wanted.length <= lines.length; at++)
      if (want?.every((line, offset) => line === have?.[at + offset])) return at;
  }
  return -1;
}

/** Lines that the hunks leave alone keep their bytes, and new ones get the file's usual line ending. */
export function applyHunks(file: string, hunks: readonly Hunk[]): string {
  const [byteOrderMark, content] = splitByteOrderMark(file);
  const ending = usualLineEnding(content);
  const isOpenEnded = content !== "" && !content.endsWith("\n");
  const lines: string[] = (isOpenEnded ? content + ending : content).match(/[^\n]*\n/g) ?? [];
  let position = 0;
  for (const { anchors, lines: changed, isAtEnd } of hunks) {
    let afterAnchor: number | undefined;
    for (const anchor of anchors.filter(Boolean).map(asBytes)) {
      const whole = find(lines, [anchor], position);
      const at = whole >= 0 ? whole : lines.findIndex((line, index) => index >= position && line.includes(anchor));
      if (at < 0) throw new Error("a line named after @@ is not in the file");
      [position, afterAnchor] = [at, at + 1];
    }
    const old = changed.filter(({ mark }) => mark !== "+").map(({ text }) => text);
    const from = isAtEnd ? Math.max(position, lines.length - old.length) : position;
    const start = old.length === 0 ? (afterAnchor ?? lines.length) : find(lines, old.map(asBytes), from);
    if (start < 0)
      throw new Error(`these lines are not in the file, or not in this order:\n${old.slice(0, 20).join("\n")}`);
    const originals = lines.slice(start, start + old.length);
    const replacement = changed.flatMap(({ mark, text }) => {
      if (mark === "+") return asBytes(text) + ending;
      const original = originals.shift() ?? "";
      return mark === " " ? original : [];
    });
    lines.splice(start, old.length, ...replacement);
    position = start + replacement.length;
  }
  const result = lines.join("");
  return byteOrderMark + (isOpenEnded ? result.replace(/\r?\n$/, "") : result);
}

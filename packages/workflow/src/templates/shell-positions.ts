/** Stands in a script for a value. No script can hold it. */
export const HOLE = "\0";

export type ShellPosition =
  | { in: "word" | "single" | "ansi" | "double" | "arithmetic" | "comment" }
  /** A here-document whose delimiter is quoted, so that nothing in it is expanded. */
  | { in: "literal_document"; delimiter: string };

type Frame =
  "word" | "substitution" | "backticks" | "single" | "ansi" | "double" | "arithmetic" | "bracket" | "document";

const DOCUMENT_START = /<<-?[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\?[^\s;&|<>()'"\\\0])+)/y;

/** Where each hole in a bash script stands, as far as quoting goes. `outermost` is how the text as a whole is read. */
export function positionsIn(script: string, outermost: "word" | "document" = "word"): ShellPosition[] {
  const positions: ShellPosition[] = [];
  const frames: Frame[] = [outermost];
  const documents: string[] = [];
  let at = 0;

  const accept = (text: string): boolean => {
    const matches = script.startsWith(text, at);
    if (matches) at += text.length;
    return matches;
  };
  const enter = (text: string, frame: Frame): boolean => accept(text) && frames.push(frame) > 0;
  const leave = (text: string): boolean => accept(text) && frames.pop() !== undefined;
  const skipEscape = (): boolean => script[at] === "\\" && script[at + 1] !== HOLE && accept(script.slice(at, at + 2));
  const expansion = (): boolean =>
    skipEscape() || enter("$((", "arithmetic") || enter("$(", "substitution") || enter("`", "backticks");

  function takeUpTo(end: number, position: ShellPosition): void {
    for (const character of script.slice(at, end)) if (character === HOLE) positions.push(position);
    at = end;
  }

  function lineEnd(from: number): number {
    const end = script.indexOf("\n", from);
    return end === -1 ? script.length : end;
  }

  function readDocument(word: string): void {
    const delimiter = word.replace(/['"\\]/g, "");
    let end = at;
    while (end < script.length && script.slice(end, lineEnd(end)).replace(/^\t+/, "") !== delimiter)
      end = lineEnd(end) + 1;
    if (word === delimiter) positions.push(...positionsIn(script.slice(at, end), "document"));
    else takeUpTo(end, { in: "literal_document", delimiter });
    at = lineEnd(end) + 1;
  }

  function inCode(frame: Frame): boolean {
    if ((frame === "backticks" && leave("`")) || (frame === "substitution" && leave(")"))) return true;
    if (script[at] === "#" && /^[\s;&|(]?$/.test(script[at - 1] ?? "")) {
      takeUpTo(lineEnd(at), { in: "comment" });
      return true;
    }
    if (accept("\n")) {
      for (const word of documents.splice(0)) readDocument(word);
      return true;
    }
    if (accept("<<<")) return true;
    const [opening, word] = Object.assign(DOCUMENT_START, { lastIndex: at }).exec(script) ?? [];
    if (opening && word) return documents.push(word) > 0 && accept(opening);
    const quote = (): boolean => enter("$'", "ansi") || enter("'", "single") || enter('"', "double");
    return expansion() || quote() || enter("((", "arithmetic") || enter("(", "substitution");
  }

  function step(frame: Frame): boolean {
    switch (frame) {
      case "single":
        return leave("'");
      case "ansi":
        return skipEscape() || leave("'");
      case "double":
        return expansion() || leave('"');
      case "document":
        return expansion();
      case "arithmetic":
      case "bracket":
        return leave(frame === "bracket" ? ")" : "))") || expansion() || enter("(", "bracket");
      default:
        return inCode(frame);
    }
  }

  const KINDS = { substitution: "word", backticks: "word", document: "double", bracket: "arithmetic" } as const;
  while (at < script.length) {
    const frame = frames.at(-1) ?? outermost;
    if (accept(HOLE))
      positions.push({
        in: frame in KINDS ? KINDS[frame as keyof typeof KINDS] : (frame as Exclude<Frame, keyof typeof KINDS>),
      });
    else if (!step(frame)) at++;
  }
  return positions;
}

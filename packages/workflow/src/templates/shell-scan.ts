/** The placeholder for a value in a script. It is NUL, which no script can contain. */
export const HOLE = "\0";

/** A construct of bash that a character stands inside. */
export interface Frame {
  kind:
    | ("script" | "substitution" | "backticks" | "parameter" | "comment")
    | ("single" | "ansi" | "double" | "document" | "arithmetic");
  /** The offset at which its content starts. */
  from: number;
  closer?: string;
  outer?: Frame;
}

export type Span = readonly [from: number, to: number];

/** A here-document whose delimiter is quoted, so that nothing in it is expanded. */
export interface LiteralDocument {
  opening: Span;
  body: Span;
  closing: Span;
}

export interface Scan {
  /** By offset. A character that is itself syntax, such as a quote or an escape, has none. */
  frames: (Frame | undefined)[];
  literalDocuments: LiteralDocument[];
}

const DOCUMENT_START = /(<<-?[ \t]*)((?:'[^'\n\0]*'|"[^"\n\0]*"|\\?[^\s;&|<>()'"\\\0])+)/y;
const DEFAULTING = /^\w+(?:\[[^\]]*\])?:?[-=?+]/;

/** The nearest frame of one of these kinds, from `frame` outwards. */
export function nearest(frame: Frame | undefined, ...kinds: Frame["kind"][]): Frame | undefined {
  let found = frame;
  while (found && !kinds.includes(found.kind)) found = found.outer;
  return found;
}

/** Scans a bash script for the quoting context of each character. It is not a full parser. */
export function scanShell(script: string): Scan {
  const scan: Scan = { frames: new Array(script.length), literalDocuments: [] };
  const documents: { opening: Span; stripsTabs: boolean }[] = [];
  let frame: Frame = { kind: "script", from: 0 };
  let at = 0;

  const accept = (text: string): boolean => {
    const matches = script.startsWith(text, at);
    if (matches) at += text.length;
    return matches;
  };
  const enter = (text: string, kind: Frame["kind"], closer: string): boolean => {
    if (!accept(text)) return false;
    frame = { kind, from: at, closer, outer: frame };
    return true;
  };
  const leave = (): boolean => {
    if (frame.closer === undefined || !accept(frame.closer)) return false;
    frame = frame.outer ?? frame;
    return true;
  };
  const skipEscape = (): boolean => script[at] === "\\" && script[at + 1] !== HOLE && accept(script.slice(at, at + 2));
  const expansion = (): boolean =>
    skipEscape() ||
    enter("$((", "arithmetic", "))") ||
    enter("$[", "arithmetic", "]") ||
    enter("$(", "substitution", ")") ||
    enter("${", "parameter", "}") ||
    enter("`", "backticks", "`");
  const quote = (): boolean => enter("$'", "ansi", "'") || enter("'", "single", "'") || enter('"', "double", '"');

  function takeUpTo(end: number, kind: Frame["kind"]): true {
    scan.frames.fill({ kind, from: at, outer: frame }, at, end);
    at = end;
    return true;
  }

  function lineEnd(from: number): number {
    const end = script.indexOf("\n", from);
    return end === -1 ? script.length : end;
  }

  function closingOf(delimiter: string, stripsTabs: boolean): Span {
    const closer = nearest(frame, "substitution", "backticks")?.closer;
    for (let start = at; start < script.length; start = lineEnd(start) + 1) {
      const end = lineEnd(start);
      const line = script.slice(start, end).replace(stripsTabs ? /^\t+/ : /^/, "");
      if (line === delimiter || (closer && line.startsWith(delimiter + closer)))
        return [end - line.length, end - line.length + delimiter.length];
    }
    return [script.length, script.length];
  }

  function readDocument(opening: Span, stripsTabs: boolean): void {
    const word = script.slice(...opening);
    const delimiter = word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3");
    const closing = closingOf(delimiter, stripsTabs);
    if (word === delimiter) {
      const outer = frame;
      frame = { kind: "document", from: at, outer };
      readUpTo(closing[0]);
      frame = outer;
    } else {
      scan.literalDocuments.push({ opening, body: [at, closing[0]], closing });
      takeUpTo(closing[0], "document");
    }
    at = closing[1];
    accept("\n");
  }

  function inCode(): boolean {
    const startsWord = /^[\s;&|(]?$/.test(script[at - 1] ?? "") && script.slice(at - 2, at) !== "\\ ";
    if (script[at] === "#" && startsWord) return takeUpTo(lineEnd(at), "comment");
    if (accept("\n")) {
      for (const { opening, stripsTabs } of documents.splice(0)) readDocument(opening, stripsTabs);
      return true;
    }
    if (accept("<<<")) return true;
    const [whole, operator = ""] = Object.assign(DOCUMENT_START, { lastIndex: at }).exec(script) ?? [];
    if (whole) {
      documents.push({ opening: [at + operator.length, at + whole.length], stripsTabs: operator.includes("-") });
      return accept(whole);
    }
    return expansion() || quote() || enter("((", "arithmetic", "))") || enter("(", "substitution", ")");
  }

  function step(): boolean {
    switch (frame.kind) {
      case "single":
        return false;
      case "ansi":
        return skipEscape();
      case "double":
      case "document":
        return expansion();
      case "arithmetic":
        return expansion() || enter("(", "arithmetic", ")") || enter("[", "arithmetic", "]");
      case "parameter": {
        // In "${a:-'b'}" the single quotes are text.
        const isQuoted = frame.outer?.kind === "double" || frame.outer?.kind === "document";
        return (
          expansion() || (!(script[at] === "'" && isQuoted && DEFAULTING.test(script.slice(frame.from, at))) && quote())
        );
      }
      default:
        return inCode();
    }
  }

  function readUpTo(end: number): void {
    while (at < end) if (!leave() && !step()) scan.frames[at++] = frame;
  }

  readUpTo(script.length);
  return scan;
}

import { shellQuote } from "@fabro/protocol";
import { type Evaluation, evaluationsIn } from "./shell-evaluation.ts";
import { type Frame, HOLE, nearest, scanShell } from "./shell-scan.ts";

/** Means the same in every position, and nothing to the shell. */
const PLAIN_WORD = /^[\w@%+:./-]+$/;
const DELIMITER = "FABRO_END_OF_DOCUMENT";

export class Unplaceable extends Error {}

/** A value written into a here-document could end it. So one that is quoted becomes one that expands, with its own text escaped. */
function openDocuments(script: string): string {
  const { frames, literalDocuments } = scanShell(script);
  const edits = literalDocuments.flatMap(({ opening, body, closing }) => {
    const text = script.slice(...body);
    if (!text.includes(HOLE)) return [];
    if (nearest(frames[body[0]], "backticks"))
      throw new Unplaceable("a value in a quoted here-document needs $( ) around it, not backticks");
    return [
      { span: opening, text: DELIMITER },
      {
        span: [body[0], closing[1]] as const,
        text: text.replace(/[\\$`]/g, "\\$&") + (closing[0] < closing[1] ? DELIMITER : ""),
      },
    ];
  });
  return edits
    .sort((a, b) => b.span[0] - a.span[0])
    .reduce((whole, { span, text }) => whole.slice(0, span[0]) + text + whole.slice(span[1]), script);
}

function checkEvaluated(value: string, evaluation: Evaluation | undefined): void {
  if (evaluation === "number" && !/^-?\d+$/.test(value))
    throw new Unplaceable("a value that bash takes as arithmetic has to be a whole number");
  if (evaluation !== undefined && /[[\]$`]/.test(value))
    throw new Unplaceable("a value that bash may take as arithmetic or as a name cannot hold [, ], $ or `");
}

/** The value as it can be written into the script, if it can. */
function inline(value: string, frame: Frame | undefined, before: string, after: string): string | undefined {
  if (frame?.kind === "arithmetic") return value;
  // Inside ${ }, only the variable's name is not beside an operator that the value could extend.
  if (frame?.kind === "parameter") return /\$\{[!#]?\w*$/.test(before) && /^\w+$/.test(value) ? value : undefined;
  if (!PLAIN_WORD.test(value) || /[$\\]\w*$/.test(before) || nearest(frame, "document")) return undefined;
  const isQuoted = frame?.kind === "single" || frame?.kind === "double" || frame?.kind === "ansi";
  // Bare, it could be a keyword, or the file descriptor of a redirection.
  return !isQuoted && (/^[a-z]+$/.test(value) || /^\}?\d*[<>]/.test(after)) ? `'${value}'` : value;
}

/** `before`, and then a reference to a variable. A lone $ or \ that ends it would change what that means, so it is made literal. */
function withReference(before: string, name: string, frame: Frame | undefined): string {
  const reference = `\${${name}}`;
  if (frame?.kind === "single") return `${before}'"${reference}"'`;
  // Read in pairs, so that what is left over at the end stands alone.
  const [lone = ""] = /[\\$]$/.exec(before.replace(/\\.|\$\$/gs, "_")) ?? [];
  const text = lone && !(lone === "$" && frame?.kind === "ansi") ? `${before.slice(0, -1)}\\${lone}` : before;
  if (frame?.kind === "ansi") return `${text}'"${reference}"$'`;
  return frame?.kind === "double" || frame?.kind === "document" ? text + reference : `${text}"${reference}"`;
}

/**
 * Any value but a plain word is assigned to a variable at the top, and only that variable's name goes into the script.
 * So even where the quoting is misjudged, the worst that can come of it is the wrong text, never syntax.
 */
export function fillShell(holed: string, values: readonly string[]): string {
  const script = openDocuments(holed);
  const scan = scanShell(script);
  const evaluationAt = evaluationsIn(script, scan);
  const assignments: string[] = [];
  const pieces = script.split(HOLE);
  let offset = -1;
  const filled = values.map((value, index) => {
    const [before = "", after = ""] = pieces.slice(index, index + 2);
    offset += before.length + 1;
    const frame = scan.frames[offset];
    checkEvaluated(value, evaluationAt(offset));
    const text = inline(value, frame, before.slice(-100), after);
    if (text !== undefined) return before + text;
    const name = `fabro_value_${assignments.length + 1}`;
    assignments.push(`${name}=${shellQuote(value)}; `);
    return withReference(before, name, frame);
  });
  return [...assignments, ...filled, pieces.at(-1)].join("");
}

import { shellQuote } from "@fabro/protocol";
import { type Evaluation, evaluationsIn } from "./shell-evaluation.ts";
import { type Frame, HOLE, nearest, scanShell } from "./shell-scan.ts";

/** A word with no special meaning to the shell, in any quoting context. */
const PLAIN_WORD = /^[\w@%+:./-]+$/;
const DELIMITER = "FABRO_END_OF_DOCUMENT";

export class UnsafeValueError extends Error {}

/** An inlined value could end a quoted here-document, so make it an expanding one, with its own text escaped. */
function openDocuments(script: string): string {
  const { frames, literalDocuments } = scanShell(script);
  const edits = literalDocuments.flatMap(({ opening, body, closing }) => {
    const text = script.slice(...body);
    if (!text.includes(HOLE)) return [];
    if (nearest(frames[body[0]], "backticks"))
      throw new UnsafeValueError("a value in a quoted here-document needs $( ) around it, not backticks");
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
    throw new UnsafeValueError("a value that bash takes as arithmetic has to be a whole number");
  if (evaluation !== undefined && /[[\]$`]/.test(value))
    throw new UnsafeValueError("a value that bash may take as arithmetic or as a name cannot hold [, ], $ or `");
}

/** The value as it can be safely inlined in the script, or undefined if it needs a variable. */
function inline(value: string, frame: Frame | undefined, before: string, after: string): string | undefined {
  if (frame?.kind === "arithmetic") return value;
  // Inside ${ }, inline only in the variable's name. Anywhere else the value could extend an operator.
  if (frame?.kind === "parameter") return /\$\{[!#]?\w*$/.test(before) && /^\w+$/.test(value) ? value : undefined;
  if (!PLAIN_WORD.test(value) || /[$\\]\w*$/.test(before) || nearest(frame, "document")) return undefined;
  const isQuoted = frame?.kind === "single" || frame?.kind === "double" || frame?.kind === "ansi";
  // Unquoted, the value could be read as a keyword, or as the file descriptor of a redirection.
  return !isQuoted && (/^[a-z]+$/.test(value) || /^\}?\d*[<>]/.test(after)) ? `'${value}'` : value;
}

/** Appends a variable reference to `before`. A trailing lone $ or \ would change its meaning, so it is escaped. */
function withReference(before: string, name: string, frame: Frame | undefined): string {
  const reference = `\${${name}}`;
  if (frame?.kind === "single") return `${before}'"${reference}"'`;
  // Skip escape pairs and $$, so that a $ or \ left at the end is unpaired.
  const [lone = ""] = /[\\$]$/.exec(before.replace(/\\.|\$\$/gs, "_")) ?? [];
  const text = lone && !(lone === "$" && frame?.kind === "ansi") ? `${before.slice(0, -1)}\\${lone}` : before;
  if (frame?.kind === "ansi") return `${text}'"${reference}"$'`;
  return frame?.kind === "double" || frame?.kind === "document" ? text + reference : `${text}"${reference}"`;
}

/**
 * Any value but a plain word is assigned to a variable at the top, and only that variable's name goes into the script.
 * So even if the quoting context is misjudged, the worst result is wrong text, never injected syntax.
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

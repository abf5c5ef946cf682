import { shellQuote } from "@fabro/protocol/text";
import type { Source } from "../source.ts";
import { readsOurNames, type TemplateValues } from "./names.ts";
import { type Rendered, renderTemplate } from "./render.ts";
import { HOLE, positionsIn, type ShellPosition } from "./shell-positions.ts";

const EXPRESSION = /\{\{(?!\{)-?((?:(?!\{\{|\}\}).)*?)-?\}\}/gs;
/** Means the same in every position, and nothing to the shell. */
const PLAIN_WORD = /^[\w@%+:./-]+$/;

class Unplaceable extends Error {}

/**
 * Any value but a plain word is assigned to a variable at the top, and only that variable's name goes into the script.
 * So even where the position is misjudged, the worst that can come of it is the wrong text, never syntax.
 */
function fillShell(script: string, values: readonly string[]): string {
  const positions = positionsIn(script);
  const assignments: string[] = [];
  const place = (value: string, position: ShellPosition, before: string, after: string): string => {
    if (position.in === "comment") return "";
    if (position.in === "arithmetic") {
      if (/^-?\d+$/.test(value)) return value;
      throw new Unplaceable("a value inside (( )) has to be a whole number");
    }
    if (position.in === "literal_document") {
      const lines = `${before.slice(before.lastIndexOf("\n") + 1)}${value}${after.split("\n", 1)[0]}`.split("\n");
      if (lines.every((line) => line.trim() !== position.delimiter)) return value;
      throw new Unplaceable(`a value has the line ${position.delimiter}, which would end its here-document`);
    }
    const couldJoinBefore = /[$\\]\w*$/.test(before.slice(-100));
    if (PLAIN_WORD.test(value) && !couldJoinBefore)
      return position.in === "word" && /^[a-z]+$/.test(value) ? `'${value}'` : value;
    const name = `fabro_value_${assignments.length + 1}`;
    assignments.push(`${name}=${shellQuote(value)}; `);
    const reference = `\${${name}}`;
    // A lone $ or \ just before would change what the reference means, so it is made literal first.
    const lone = /(?<!\\)(?:\\\\)*\\$/.test(before.slice(-100))
      ? "\\"
      : /(?<!\\)\$$/.test(before.slice(-2))
        ? '""'
        : "";
    return {
      word: `${lone}"${reference}"`,
      double: lone + reference,
      single: `'"${reference}"'`,
      ansi: `${lone === "\\" ? lone : ""}'"${reference}"$'`,
    }[position.in];
  };
  const [first = "", ...rest] = script.split(HOLE);
  const filled = rest.reduce(
    (before, after, index) =>
      before + place(values[index] ?? "", positions[index] ?? { in: "word" }, before, after) + after,
    first,
  );
  return assignments.join("") + filled;
}

const PYTHON_TOKEN = /#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\0/gs;

function fillPython(script: string, values: readonly string[]): string {
  const left = [...values];
  const escaped = (value: string): string =>
    value.replace(
      /[^\w ./:@,=+\u0080-\uffff-]/g,
      (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
    );
  return script.replace(PYTHON_TOKEN, (token) =>
    token.replaceAll(HOLE, () => {
      const value = left.shift() ?? "";
      return token !== HOLE || /^-?\d+(\.\d+)?$/.test(value) ? escaped(value) : `"${escaped(value)}"`;
    }),
  );
}

/** Fills in the `{{ }}` expressions over our names, each so that it stays text where it stands, and leaves all else alone. */
export function renderScript(
  script: string,
  language: "shell" | "python",
  templateValues: TemplateValues,
  origin: Source,
): Rendered {
  const values: string[] = [];
  const undefinedNames: string[] = [];
  let error: Rendered["error"] = script.includes(HOLE)
    ? { message: "a script cannot hold a NUL character", line: 1 }
    : undefined;
  const holed = script.replace(EXPRESSION, (whole, expression: string) => {
    if (!readsOurNames(expression)) return whole;
    const rendered = renderTemplate(`{{ ${expression} }}`, templateValues, origin);
    undefinedNames.push(...rendered.undefinedNames);
    error ??=
      rendered.error ??
      (rendered.text.includes(HOLE) ? { message: "a value holds a NUL character", line: 1 } : undefined);
    if (/\|\s*safe\s*$/.test(expression)) return rendered.text;
    values.push(rendered.text);
    return HOLE;
  });
  if (error || undefinedNames.length > 0) return { text: script, undefinedNames, error };
  if (values.length === 0) return { text: holed, undefinedNames };
  try {
    return { text: language === "python" ? fillPython(holed, values) : fillShell(holed, values), undefinedNames };
  } catch (thrown) {
    if (!(thrown instanceof Unplaceable)) throw thrown;
    return { text: script, undefinedNames, error: { message: thrown.message, line: 1 } };
  }
}

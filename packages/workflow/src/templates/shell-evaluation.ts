// Bash evaluates some words after it has expanded them, and runs the $( ) in a[$( )] when it does. No quoting stops that.
import { type Frame, nearest, type Scan } from "./shell-scan.ts";

/** How bash evaluates a word: as arithmetic, as an array subscript (arithmetic or a key), or as a variable's name. */
export type Evaluation = "number" | "subscript" | "name";

/** How much of a command is read on each side of an offset. */
const MAX_CONTEXT_LENGTH = 400;
const COMPARISON = "-(?:eq|ne|lt|le|gt|ge)";
const REST_OF_COMMAND = /[ \t][^\n;&|]*$/.source;
const COMMAND = /(?:^|[\n;&|{!)]|\b(?:if|elif|then|else|while|until|do|command|builtin)\s)\s*/.source;
const INSIDE_BRACKETS = /\[(?:[^[\]\n]|\[[^[\]]*\])*$/.source;
const IN_TEST = /\[\[\s(?:(?!\]\]).)*$/s;

/** Patterns for the text before and after a word that bash evaluates. */
const RULES: readonly [Evaluation, before: RegExp[], after?: RegExp][] = [
  ["number", [IN_TEST, new RegExp(`\\s${COMPARISON}\\s+\\S*$`)]],
  ["number", [IN_TEST], new RegExp(`^\\S*\\s+${COMPARISON}\\s`)],
  ["number", [/\$\{!?(?:\w+|[@*])(?:\[[^\]]*\])?:(?![-=?+])(?:[^{}]|\{[^{}]*\})*$/]],
  ["number", [new RegExp(`${COMMAND}(?:let|(?:declare|typeset|local)\\s+-\\w*i\\w*)${REST_OF_COMMAND}`)]],
  ["subscript", [new RegExp(`\\$\\{[!#]?\\w+${INSIDE_BRACKETS}`)]],
  ["subscript", [new RegExp(`(?:^|\\s|\\w)${INSIDE_BRACKETS}`)], /^(?:[^[\]\n]|\[[^[\]]*\])*\]\+?=/],
  ["name", [new RegExp(`${COMMAND}unset${REST_OF_COMMAND}`)]],
  ["name", [/(?:[[!]|&&|\|\||\btest|\bprintf)\s+-v\s+\S*$/]],
];

const TEXT: readonly Frame["kind"][] = ["single", "ansi", "double", "document", "comment"];

/** Tells whether and how bash evaluates the word at an offset, directly or through a variable it is assigned to. */
export function evaluationsIn(script: string, { frames }: Scan): (offset: number) => Evaluation | undefined {
  const isText = (offset: number): boolean => TEXT.includes(frames[offset]?.kind ?? "script");
  const code = script.replace(/\\\n|[^\w$\0]/g, (match, offset: number) =>
    match === "\\\n" ? "  " : isText(offset) ? "." : match,
  );
  const commandAround = (offset: number): Frame | undefined =>
    nearest(frames[offset], "script", "substitution", "backticks", "arithmetic", "document", "comment");
  const textBefore = (offset: number): string =>
    code.slice(Math.max(commandAround(offset)?.from ?? 0, offset - MAX_CONTEXT_LENGTH), offset);

  const direct = (offset: number): Evaluation | undefined => {
    if (commandAround(offset)?.kind === "arithmetic") return "number";
    const [before, after] = [textBefore(offset), code.slice(offset, offset + MAX_CONTEXT_LENGTH)];
    return RULES.find(
      ([, left, right]) => left.every((rule) => rule.test(before)) && (right?.test(after) ?? true),
    )?.[0];
  };
  // Arithmetic reads a variable by its bare name, but `unset n` does not.
  const isEvaluatedUse = ({ index }: RegExpExecArray): boolean => {
    const evaluation = direct(index);
    return evaluation === "name" ? /\$\{?$/.test(textBefore(index)) : evaluation !== undefined;
  };
  return (offset) => {
    const [, variable] = /(?:^|[\s;&|])(\w+)\+?=[^\s;&|]*$/.exec(textBefore(offset)) ?? [];
    const uses = variable ? [...code.matchAll(new RegExp(`(?<![\\w#-])${variable}\\b`, "g"))] : [];
    return direct(offset) ?? (uses.some(isEvaluatedUse) ? "name" : undefined);
  };
}

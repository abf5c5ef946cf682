// Reads a shell line well enough to tell what it runs, shows and writes. It prevents accidents, and is no sandbox.
import { basename } from "node:path";

/** Programs that show a file. Others may name it: `source .env` and `node --env-file .env` print nothing. */
export const PRINTERS = "cat tac nl head tail less more bat grep egrep rg sed awk cut sort diff strings".split(" ");
/** These take a pattern or a script first, as in `grep .env .gitignore`. */
const TAKES_PATTERN = /^(?:e?grep|rg|sed|awk)$/;
const WORD_OR_OPERATOR = /#[^\n]*|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"';&|<>()`])+|>+&?|<+|[;&|()`\n]/gs;
const HERE_DOCUMENT = /(?<!<)<<-?[ \t]*(["']?)(\w+)\1([^\n]*)\n(?:(.*?)\n)??[ \t]*\2(?=\s|$)/gs;
const SHELL = /^(?:ba|z|da)?sh$/;
const KEYWORD = /^(?:if|then|elif|else|while|until|do|[{!]|\w+=.*)$/s;
/** Programs that run the rest of their line, after their own options. */
const WRAPPER = /^(?:sudo|env|time|timeout|nice|nohup|stdbuf|command|builtin|exec|xargs)$/;
/** As in `sudo -u app`, `timeout -s KILL` and `xargs -I {}`. */
const TAKES_VALUE = /^-[ugsICd]$/;

export interface ShellCommand {
  /** Without its directory. */
  program: string;
  args: string[];
  /** With the keywords, variables and wrappers before the program. */
  words: string[];
  /** The files after `<` and after `>`. */
  inputs: string[];
  outputs: string[];
}

const unquoted = (word: string): string =>
  word.replace(/"((?:\\.|[^"\\])*)"|'([^']*)'|\\(.)/gs, (_, double, single, escaped) => double ?? single ?? escaped);

function substitutionsIn(text: string): string[] {
  return [...text.matchAll(/(?<!\\)(?:\$\(([^()]*)\)|`([^`]*)`)/g)].map(([, line, older]) => line ?? older ?? "");
}

function commandOf(tokens: readonly string[]): ShellCommand {
  const after = (operator: RegExp): string[] =>
    tokens.filter((_, at) => operator.test(tokens[at - 1] ?? "")).map(unquoted);
  const isRedirection = (at: number): boolean =>
    /^[<>]/.test(tokens[at] ?? "") ||
    /^[<>]/.test(tokens[at - 1] ?? "") ||
    (/^[12]$/.test(tokens[at] ?? "") && /^>/.test(tokens[at + 1] ?? ""));
  const words = tokens.filter((_, at) => !isRedirection(at)).map(unquoted);
  const isBefore = (word: string, at: number): boolean =>
    KEYWORD.test(word) ||
    WRAPPER.test(word) ||
    (at > 0 && /^(?:-|\d)/.test(word)) ||
    TAKES_VALUE.test(words[at - 1] ?? "");
  const start = words.findIndex((word, at) => !isBefore(word, at));
  const [path = "", ...args] = start < 0 ? [] : words.slice(start);
  return { program: basename(path), args, words, inputs: after(/^<$/), outputs: after(/^>+$/) };
}

/** Every simple command, in order, including those in `$(...)` and in `bash -c`. */
export function commandsIn(script: string): ShellCommand[] {
  const lists: string[][] = [[]];
  const inner: string[] = [];
  // A here-document is data, unless a shell reads it. If its end marker has no quotes, its substitutions still run.
  const text = script.replace(HERE_DOCUMENT, (_all, quote, _end, rest, body = "", at) => {
    if (/\b(?:ba|z)?sh(?: -\w+)* *$/.test(script.slice(Math.max(0, at - 20), at))) return `${rest}\n${body}`;
    if (!quote) inner.push(...substitutionsIn(body));
    return rest;
  });
  for (const [token] of text.replaceAll("\\\n", " ").matchAll(WORD_OR_OPERATOR)) {
    if (/^[;&|()`\n]$/.test(token)) lists.push([]);
    else if (!token.startsWith("#")) lists.at(-1)?.push(token);
    if (/^[^'#]*"/.test(token)) inner.push(...substitutionsIn(token));
  }
  const commands = lists.map(commandOf).flatMap((command) => {
    const { program, args } = command;
    const at = SHELL.test(program) ? args.findIndex((arg) => /^-\w*c$/.test(arg)) : -1;
    return [command, ...(at < 0 ? [] : commandsIn(args[at + 1] ?? ""))];
  });
  return [...commands, ...inner.flatMap(commandsIn)];
}

export function operandsOf({ program, args }: ShellCommand): string[] {
  return args.filter((arg) => !/^(?:-|\d+$)/.test(arg)).slice(TAKES_PATTERN.test(program) ? 1 : 0);
}

/** The files whose contents the command prints. */
export function filesShownBy(command: ShellCommand): string[] {
  const { program, args, inputs } = command;
  const isQuiet = program === "sed" ? /^-i/ : TAKES_PATTERN.test(program) ? /^-[qcl]$/ : /^$/;
  return PRINTERS.includes(program) && !args.some((arg) => isQuiet.test(arg))
    ? [...operandsOf(command), ...inputs]
    : [];
}

// The shell removes quotes before we see a command line, so a word of a steer can look exactly like an option.
import { shellQuote } from "@fabro/protocol";
import type { Command, Option } from "commander";

type Token =
  | { kind: "word" | "separator"; typed: string[] }
  /** `argument` includes the value. `option` is undefined for --help and for an unknown option. */
  | { kind: "option"; typed: string[]; argument: string; option: Option | undefined };

const PRINTS_AND_EXITS = /^(?:--help|-h|--version|-V)$/;
/** None of these means anything alone, so an option after it is the rest of the text, as in `use --json`. */
const NEEDS_OBJECT =
  /^(?:add|avoid|document|drop|implement|omit|pass|prefer|remove|rename|support|try|use|with|without)$/i;

function optionNamed(command: Command | null, flag: string): Option | undefined {
  if (!command) return undefined;
  return (
    command.options.find(({ long, short }) => flag === long || flag === short) ?? optionNamed(command.parent, flag)
  );
}

/** Reads the first of `args`, with its value if it takes one. */
function tokenOf(command: Command, [first = "", next]: readonly string[]): Token {
  if (first === "--") return { kind: "separator", typed: [first] };
  if (!/^-./s.test(first)) return { kind: "word", typed: [first] };
  const isLong = first.startsWith("--");
  const flag = isLong ? first.replace(/=.*/s, "") : first.slice(0, 2);
  const option = optionNamed(command, flag);
  if (option?.required && flag === first) {
    if (next === undefined || optionNamed(command, next))
      command.error(`error: option '${option.flags}' argument missing`);
    // Left on its own, a value such as "-v is broken" would be read by commander as the global -v.
    return { kind: "option", typed: [first, next], argument: `${option.long}=${next}`, option };
  }
  const areShortFlags = [...first.slice(1)].every((letter) => optionNamed(command, `-${letter}`));
  const isOption = option?.required || areShortFlags || /^(?:--[\w-]+(?:=\S*)?|-[a-z])$/i.test(first);
  return isOption ? { kind: "option", typed: [first], argument: first, option } : { kind: "word", typed: [first] };
}

/** Finds the command that `args` name. `head` ends with its name, and `tokens` are the rest. */
function tokenize(program: Command, args: readonly string[]): { command: Command; head: string[]; tokens: Token[] } {
  let command = program;
  let at = 0;
  let head: string[] = [];
  let tokens: Token[] = [];
  let isLiteral = false;
  while (at < args.length) {
    const token: Token = isLiteral
      ? { kind: "word", typed: args.slice(at, at + 1) }
      : tokenOf(command, args.slice(at, at + 2));
    const named = command.commands.find((child) => [child.name(), ...child.aliases()].includes(args[at] ?? ""));
    at += token.typed.length;
    isLiteral ||= token.kind === "separator";
    if (named && !tokens.some(({ kind }) => kind === "word")) [command, head, tokens] = [named, args.slice(0, at), []];
    else tokens.push(token);
  }
  return { command, head, tokens };
}

const argumentsOf = (tokens: readonly Token[]): string[] =>
  tokens.flatMap((token) => (token.kind === "option" ? token.argument : token.typed));

const takesText = (token: Token): boolean => token.kind === "option" && token.option?.flags.endsWith("<text>") === true;

/** A final or leading `-` stands for stdin. */
const isText = ({ kind, typed }: Token): boolean => kind === "word" && typed[0] !== "-";

/** Splits the tokens after RUN into options and text. If a token could be either, returns that token instead. */
function splitText(command: Command, tokens: readonly Token[]): Token[] | { ambiguous: Token } {
  const words = tokens.filter(isText);
  const start = tokens.findIndex(isText);
  const isQuoted = words.length === 1 && /\s/.test(words[0]?.typed[0] ?? "");
  // `run pytest -v` keeps its -v. Only the command's own short options, such as -d, are options there.
  const sorted = tokens.map((token, index): Token => {
    const isShort = token.kind === "option" && !token.argument.startsWith("--");
    const isWord = isShort && start !== -1 && index > start && !isQuoted;
    return isWord && !command.options.some((own) => own === token.option) ? { ...token, kind: "word" } : token;
  });
  const [only = "", ...others] = sorted.filter(isText).flatMap(({ typed }) => typed);
  const isOneText = others.length === 0 && (command.name() === "answer" || !NEEDS_OBJECT.test(only));
  const ambiguous = sorted.find((token, index) => {
    const isInText = start !== -1 && index > start;
    if (token.kind !== "option") return token.kind === "separator" && isInText;
    if (PRINTS_AND_EXITS.test(token.argument)) return start === -1 ? token.option !== undefined : !isQuoted;
    // --verbose has no effect on `steer`, `answer` or `undo`, so there it is probably part of the text.
    const isIdle =
      token.option?.long === "--verbose" && /^(?:steer|answer|undo)$/.test(command.name()) && start !== -1 && !isQuoted;
    // Beside a quoted text an unknown option is a typo, which commander refuses with the nearest name.
    return (!token.option && !isQuoted) || isIdle || (isInText && !isOneText);
  });
  return ambiguous ? { ambiguous } : sorted;
}

function refuseAmbiguous(command: Command, lead: readonly string[], tokens: readonly Token[], token: Token): never {
  if (takesText(token)) {
    const at = tokens.indexOf(token);
    const [flag = "", ...value] = tokens.slice(at).flatMap(({ typed }) => typed);
    const quoted = [...lead, ...tokens.slice(0, at).flatMap(({ typed }) => typed), flag, value.join(" ")].map(
      shellQuote,
    );
    command.error(
      `error: ${flag} takes one argument, so nothing was sent. Put its text in quotes:\n  fabro ${quoted.join(" ")}`,
    );
  }
  const start = tokens.findIndex((other) => other === token || isText(other));
  const options = tokens.slice(0, start).flatMap(({ kind, typed }) => (kind === "option" ? typed : []));
  const text = tokens.slice(start).flatMap(({ typed }) => typed);
  const quoted = [...lead, ...options, ...(text[0]?.startsWith("-") ? ["--"] : []), text.join(" ")].map(shellQuote);
  const isUnknown = token.kind === "option" && !token.option && !PRINTS_AND_EXITS.test(token.argument);
  const cause = isUnknown ? `unknown option '${token.typed[0]}'` : `'${token.typed[0]}' could be an option or text`;
  // Quoting an option such as --max-cost into the text would silently lift it.
  const rest = tokens.slice(tokens.indexOf(token));
  const isOwnOption = (each: Token): boolean =>
    each.kind === "option" && command.options.some((own) => own === each.option);
  const before = tokens.slice(start, tokens.indexOf(token)).flatMap(({ typed }) => typed);
  const withOptions = [...lead, ...options, ...rest.flatMap(({ typed }) => typed), before.join(" ")].map(shellQuote);
  const choices = before.length > 0 && rest.every(isOwnOption) ? [withOptions, quoted] : [quoted];
  const commands = choices.map((words) => `  fabro ${words.join(" ")}`).join("\nOr, if it is all text:\n");
  return command.error(
    `error: ${cause}, so nothing was sent. Put the text in quotes, and any options outside them:\n${commands}`,
  );
}

/**
 * Rewrites a command line so that commander never mistakes free text for an option. Where a word could be either,
 * it fails with a usage error that shows how to quote the text.
 */
export function withTextProtected(program: Command, args: readonly string[]): string[] {
  const { command, head, tokens } = tokenize(program, args);
  const declared = command.registeredArguments;
  const words = tokens.filter(({ kind }) => kind === "word");
  const last = declared.at(-1);
  // Commander would silently keep only the last value of a repeated option.
  const flags = tokens.filter(takesText).map(({ typed }) => typed[0]?.replace(/=.*/s, ""));
  const repeated = flags.find((flag, index) => flags.indexOf(flag) !== index);
  if (repeated) command.error(`error: ${repeated} is given twice, so nothing was sent. Put both texts in one.`);
  if (!last?.variadic || last.name() === "run") {
    const text = tokens.find(takesText);
    if (text && words.length > declared.length) {
      const flag = text.typed[0]?.replace(/=.*/s, "");
      command.error(`error: too many arguments. Put a text of several words in quotes: ${flag} "the whole text"`);
    }
    return [...head, ...argumentsOf(tokens)];
  }

  const run = declared.length > 1 ? words[0] : undefined;
  if (declared.length > 1 && !run) return [...args];
  const before = tokens.slice(0, run ? tokens.indexOf(run) + 1 : 0);
  const after = tokens.slice(before.length);
  const split = splitText(command, after);
  if ("ambiguous" in split)
    return refuseAmbiguous(command, [...head, ...before.flatMap(({ typed }) => typed)], after, split.ambiguous);
  const ofKind = (wanted: Token["kind"]): string[] =>
    argumentsOf([...before, ...split].filter(({ kind }) => kind === wanted));
  return [...head, ...ofKind("option"), "--", ...ofKind("word")];
}

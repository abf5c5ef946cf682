import { excerpt } from "@fabro/protocol";
import type { Command } from "commander";
import { type GlobalOptions, plain, printEither, printResult } from "../output.ts";
import { type Candidate, candidatesFor } from "../program/completion/candidates.ts";
import { SCRIPTS, type Shell } from "../program/completion/scripts.ts";

/** A word of a shell line, whose last quote may still be open. */
const WORD = /(?:\\.|'[^']*'?|"(?:\\.|[^"\\])*"?|[^\s\\'"])+/gs;
const QUOTED = /\\(.)|'([^']*)'?|"((?:\\.|[^"\\])*)"?/gs;

function unquoted(word: string): string {
  return word.replace(
    QUOTED,
    (_, escaped, single, double) => escaped ?? single ?? double.replace(/\\([$`"\\])/g, "$1"),
  );
}

export async function completion(shell: Shell, options: GlobalOptions): Promise<void> {
  printEither(options, { shell, script: SCRIPTS[shell] }, SCRIPTS[shell]);
}

/** Bash inserts a candidate unquoted, and replaces only the text after the last quote or separator, such as @. */
function forBash(value: string, kept: string): string | undefined {
  const rest = value.slice(unquoted(kept).length);
  if (!/['"]$/.test(kept)) return rest.replace(/[^\p{L}\p{N}_@%+:,./-]/gu, "\\$&");
  return /['"$`\\!]/.test(rest) ? undefined : rest;
}

export function completer(program: Command): (shell: Shell, line: string, word?: string) => Promise<void> {
  return async (shell, line, word = "") => {
    const words = [...line.matchAll(WORD)];
    const last = words.at(-1);
    const raw = last && last.index + last[0].length === line.length ? (words.pop()?.[0] ?? "") : "";
    const before = words.slice(1).map(([text]) => unquoted(text));
    const lineOf = ([value, description = ""]: Candidate): string | undefined => {
      if (/\p{Cc}/u.test(value)) return undefined;
      if (shell === "bash") return forBash(value, raw.slice(0, Math.max(0, raw.length - word.length)));
      const [name, separator] = shell === "zsh" ? [value.replace(/[\\:]/g, "\\$&"), ":"] : [value, "\t"];
      return description === "" ? name : name + separator + excerpt(plain(description), 60);
    };
    for (const text of (await candidatesFor(program, before, unquoted(raw))).map(lineOf)) if (text) printResult(text);
  };
}

import { createHash } from "node:crypto";
import { readFileSync, type Stats, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { isInside } from "@fabro/system";

/** Matches output redirections. Their targets change with every run and are not executed, so they are not hashed. */
const OUTPUT = /(?:>+|\btee(?:\s+-a)?\s)\s*(?:"[^"$`]*"|'[^']*'|[^\s;&|()`"']+)/g;
const QUOTED = /"([^"]*)"|'([^']*)'/g;
const SEPARATORS = /[\s;&|()<>`"'=,:]+/;

export function digestOf(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    // Most words are not paths, and some are not even valid as one.
    return undefined;
  }
}

function wordsIn(command: string): string[] {
  const line = command.replace(OUTPUT, " ");
  const quoted = [...line.matchAll(QUOTED)].map(([, double, single]) => double ?? single ?? "");
  const words = [line, ...quoted, ...line.split(SEPARATORS)];
  // "$PWD/check.sh" and "$(git rev-parse --show-toplevel)/check.sh" name check.sh.
  return [...words, ...words.map((word) => word.replace(/^(?:\$[^/]*)?\//, ""))].filter(Boolean);
}

/**
 * The digests of the repository's files that these commands name, by their path from `root`. A shell line cannot be
 * understood without running it, so any word counts that names a file from any directory the command could run in.
 */
export function scriptsNamedBy(
  commands: readonly string[],
  root: string,
  directories: readonly string[],
): Record<string, string> {
  const words = [...new Set(commands.flatMap(wordsIn))];
  const pathsFrom = (bases: readonly string[]): string[] =>
    [...new Set(bases.flatMap((base) => words.map((word) => resolve(base, word))))].filter((path) =>
      isInside(path, root),
    );
  const starts = [root, ...directories];
  const entered = pathsFrom(starts).filter((path) => statOf(path)?.isDirectory());
  const files = pathsFrom([...starts, ...entered]).filter((path) => statOf(path)?.isFile());
  const names = files.map((path) => relative(root, path)).sort();
  return Object.fromEntries(names.map((name) => [name, digestOf(readFileSync(join(root, name)))]));
}

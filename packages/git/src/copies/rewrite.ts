// Rewrites the paths in a text, quoting them as the text's language needs.
import { fileURLToPath, pathToFileURL } from "node:url";
import { shellQuote } from "@fabro/protocol";
import { longestFirst, type Move, movePath } from "./moves.ts";

export type Rewrite = (text: string, moves: readonly Move[]) => string;

/** Linux before 5.1 reads no more of a `#!` line. */
const MAX_SHEBANG_BYTES = 127;
const PYTHON_SHEBANG = /^#! ?(\/.*?\/(?:python|pypy)[^/\s]*)([ \t].*)?\n/;
/** What pip and uv write in place of a `#!` line that is too long or has a space. Both sh and Python can read it. */
const TRAMPOLINE = /^#!\/bin\/sh\n'''exec' .*\n' '''.*\n/;

const inSingleQuotes = (path: string): string => path.replaceAll("'", `'"'"'`);
const inDoubleQuotes = (path: string): string => path.replace(/["$`\\]/g, "\\$&");
const inPythonString = (path: string): string => path.replace(/["'\\]/g, "\\$&");

/** Replaces in one pass, so that no path is mapped twice. `spell` gets the text before and after each path. */
function replacePaths(
  text: string,
  moves: readonly Move[],
  spellings: (path: string) => string[],
  spell: (path: string, before: string, next: string) => string | undefined,
): string {
  const destinations = new Map<string, string>();
  for (const { from, to } of longestFirst(moves)) {
    for (const spelling of spellings(from)) if (!destinations.has(spelling)) destinations.set(spelling, to);
  }
  const choices = [...destinations.keys()].map((path) => path.replace(/[^\w/]/g, (sign) => `\\${sign}`));
  const pattern = new RegExp(`(?<![\\w./~])(?:${choices.join("|")})(?=$|[/\\s"':;)])`, "g");
  return text.replace(pattern, (found: string, at: number) => {
    const before = text.slice(text.lastIndexOf("\n", at) + 1, at);
    const to = destinations.get(found) ?? found;
    // A path that stays where it is keeps its spelling.
    return spellings(to).includes(found) ? found : (spell(to, before, text.charAt(at + found.length)) ?? found);
  });
}

export const rewriteShell: Rewrite = (text, moves) =>
  replacePaths(
    text,
    moves,
    (path) => [path, inSingleQuotes(path), path.replaceAll("'", "'\\''"), inDoubleQuotes(path)],
    (path, before, next) => {
      const openQuote = /["']/.exec(before.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|(["']).*/g, "$1"))?.[0];
      if (!openQuote) return shellQuote(path);
      // Between quotes a name goes on past a space: "/a/proj 2" is not in /a/proj.
      if (/[ ;)]/.test(next)) return undefined;
      return openQuote === "'" ? inSingleQuotes(path) : inDoubleQuotes(path);
    },
  );

export const rewritePython: Rewrite = (text, moves) =>
  replacePaths(
    text,
    moves,
    (path) => [path, inPythonString(path), path.replace(/['\\]/g, "\\$&"), path.replace(/["\\]/g, "\\$&")],
    (path, _, next) => (/[ ;)]/.test(next) ? undefined : inPythonString(path)),
  );

/** A program that starts with `#!`. */
export const rewriteScript: Rewrite = (text, moves) => {
  const [trampoline] = TRAMPOLINE.exec(text) ?? [];
  if (trampoline) return rewriteShell(trampoline, moves) + rewritePython(text.slice(trampoline.length), moves);
  const [line, python, flags = ""] = PYTHON_SHEBANG.exec(text) ?? [];
  if (!line || !python)
    return /^#!.*\b(python[\d.]*|node)\b/.test(text) ? rewritePython(text, moves) : rewriteShell(text, moves);
  // Map only the directory, since the program itself is a link to the base interpreter.
  const moved = python.replace(/^.*(?=\/)/, (directory) => movePath(moves, directory));
  const fits = !/\s/.test(moved) && Buffer.byteLength(`#!${moved}${flags}\n`) <= MAX_SHEBANG_BYTES;
  const header = fits
    ? `#!${moved}${flags}\n`
    : `#!/bin/sh\n'''exec' '${inSingleQuotes(moved)}'${flags} "$0" "$@"\n' '''\n`;
  return (moved === python ? line : header) + rewritePython(text.slice(line.length), moves);
};

/** A `.pth` or `.egg-link` file, in which a line is a path or a Python statement. */
export const rewritePathFile: Rewrite = (text, moves) =>
  text.replace(/^.+$/gm, (line) => (line.startsWith("/") ? movePath(moves, line) : rewritePython(line, moves)));

export const rewriteFileUrls: Rewrite = (text, moves) =>
  text.replace(/(?<=")file:\/\/\/[^"]*/g, (url) => {
    try {
      const path = fileURLToPath(url);
      const moved = movePath(moves, path);
      return moved === path ? url : pathToFileURL(moved).href;
    } catch {
      return url;
    }
  });

/** `pyvenv.cfg`. Its other keys name the base interpreter, which stays where it is even in the checkout. */
export const rewriteVenvConfig: Rewrite = (text, moves) =>
  text.replace(/^(command = .*? -m \w+ (?:-\S+ )*)(\/.*)$/m, (_, start, venv) => start + movePath(moves, venv));

import { existsSync, readdirSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import type { Environment } from "@fabro/protocol";
import { directoriesDownTo, isInside, realPathOf } from "../paths.ts";

/** Where an agent works, and where its user's own setup is. */
export interface SetupPlace {
  cwd: string;
  /** The root of the repository that `cwd` is in, or else `cwd`. */
  root: string;
  /** The user's checkout, of which `root` may be a copy. */
  checkout: string;
  home: string;
  claudeHome: string;
  fabroHome: string;
  /** Each gives undefined for a file that cannot be read. The first is for files that the agent can write. */
  read(path: string): string | undefined;
  readOutside(path: string): string | undefined;
  /** Whether the project's `file` may bring in `path`, a real path outside the repository. */
  mayImport(file: string, path: string): boolean;
}

/**
 * Reads a file that may lie, or lead, outside the repository. `askedBy` is the project's file that names it, and is
 * undefined for the user's own. `outside` is set to the real path of a file that is not the project's.
 */
export function readSetupFile(
  { root, read, readOutside, mayImport }: SetupPlace,
  path: string,
  askedBy: string | undefined,
): { text?: string; outside?: string } {
  const [real, realRoot] = [realPathOf(path), realPathOf(root)];
  if (!isFile(real)) return {};
  // `.git` may hold a credential.
  if (isInside(real, realRoot) && !/(?:^|\/)\.git\//i.test(relative(realRoot, real))) return { text: read(path) };
  return askedBy === undefined || mayImport(askedBy, real) ? { text: readOutside(real), outside: real } : {};
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

export function homesIn(env: Environment): Pick<SetupPlace, "home" | "claudeHome" | "fabroHome"> {
  const home = join(env.HOME || "/nonexistent", ".");
  return {
    home,
    claudeHome: env.CLAUDE_CONFIG_DIR || join(home, ".claude"),
    fabroHome: env.FABRO_HOME || join(home, ".fabro"),
  };
}

export function rootAbove(cwd: string): string {
  return directoriesDownTo(cwd).findLast((directory) => existsSync(join(directory, ".git"))) ?? cwd;
}

export function namesIn(directory: string): string[] {
  try {
    return readdirSync(directory).sort();
  } catch {
    return [];
  }
}

/** Follows links, since people link shared rules in. The depth limit ends a loop of them. */
export function markdownFilesIn(directory: string, levelsLeft = 4): string[] {
  return (levelsLeft > 0 ? namesIn(directory) : []).flatMap((name) =>
    name.endsWith(".md") ? join(directory, name) : markdownFilesIn(join(directory, name), levelsLeft - 1),
  );
}

export function splitFrontMatter(text: string): { frontMatter: string; body: string } {
  const lines = text.replace(/\r\n?/g, "\n").trim();
  const [, frontMatter = "", body = ""] = /^(?:---[ \t]*\n([\w#-].*?)\n---[ \t]*(?:\n|$))?(.*)$/s.exec(lines) ?? [];
  return { frontMatter, body: body.trim() };
}

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { directoriesDownTo, isInside, realPathOf } from "@fabro/system";
import type { ToolEnvironment } from "./tool.ts";

const RIPGREP_IGNORE_FILES = [".ignore", ".rgignore"];

/**
 * The flags that make ripgrep, run in `cwd`, obey the project's ignore files and none above it.
 * It has no flag for where to stop: it reads those of every parent directory or of none,
 * except that .gitignore files end at a repository's root unless --no-require-git is given.
 */
export function ignoreFlags(searched: string, { cwd, home }: Pick<ToolEnvironment, "cwd" | "home">): string[] {
  const [path, realCwd, realHome] = [realPathOf(searched), realPathOf(cwd), home && realPathOf(home)];
  // A repository of dotfiles often ignores everything, and is not the project of the directories under it.
  const repository = directoriesDownTo(path).findLast(
    (directory) => directory !== realHome && existsSync(join(directory, ".git")),
  );
  const root = repository ?? (isInside(path, realCwd) ? realCwd : path);
  if (path === root) return ["--no-require-git", "--no-ignore-parent"];

  const isAboveRoot = (name: string): boolean =>
    directoriesDownTo(dirname(root)).some((directory) => existsSync(join(directory, name)));
  if (repository) return RIPGREP_IGNORE_FILES.some(isAboveRoot) ? ["--no-ignore-dot"] : [];
  const names = [".gitignore", ...RIPGREP_IGNORE_FILES];
  if (![...names, ".git"].some(isAboveRoot)) return ["--no-require-git"];
  const own = names.filter((name) => existsSync(join(root, name))).map((name) => `--ignore-file=${name}`);
  return ["--no-require-git", "--no-ignore-parent", ...own];
}

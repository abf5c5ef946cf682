// Reads `src/cart.ts:40-52` as people type it and as tools print it.
import { existsSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { filesRootOf, type LineComment, type RunDirectories } from "@fabro/protocol";
import { entryPathOf, isInside } from "@fabro/system";

/** Also `path:40:7`, whose last number is a column, and `path#L40-L52`. */
export function parsePlace(text: string): LineComment | undefined {
  const [, path, line, end] = /^(.+?)(?::|#L)([1-9]\d*)(?:[-\u2013]L?([1-9]\d*)|:\d+)?:?$/.exec(text.trim()) ?? [];
  return path === undefined ? undefined : { path, line: Number(line), end_line: end ? Number(end) : undefined };
}

/** A path may be absolute, or start from the current directory or from the root of the repository. */
export function pathInRun(typed: string, run: RunDirectories): string {
  const absolute = entryPathOf(typed);
  const roots = [filesRootOf(run), run.repository_root ?? run.source_directory].map((root) => entryPathOf(root));
  const root = roots.find((each) => isInside(absolute, each));
  if (root === undefined) return typed;
  const path = relative(root, absolute);
  return isAbsolute(typed) || roots.some((each) => existsSync(join(each, path))) ? path : typed;
}

import { type Dirent, readdirSync } from "node:fs";
import { join } from "node:path";
import { isInside } from "@fabro/system";
import { statOf } from "../files.ts";

export function overlaps(path: string, other: string): boolean {
  return isInside(path, other) || isInside(other, path);
}

/** The directories above a relative path, outermost first. */
export function parentsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** Drops repeats, and paths that lie below another. */
export function outermost(paths: readonly string[]): string[] {
  const all = new Set(paths);
  return [...all].filter((path) => !parentsOf(path).some((parent) => all.has(parent))).sort();
}

/** Whether a link or a file stands where a directory above `path` should be. */
export function isObstructed(root: string, path: string): boolean {
  return parentsOf(path).some((parent) => statOf(join(root, parent))?.isDirectory() === false);
}

/** Whether `path` exists under `root`, without going through a link. */
export function holds(root: string, path: string): boolean {
  return !isObstructed(root, path) && statOf(join(root, path)) !== undefined;
}

/** Empty for a link, and for what cannot be listed. */
export function entriesOf(directory: string): Dirent[] {
  try {
    return statOf(directory)?.isDirectory() ? readdirSync(directory, { withFileTypes: true }) : [];
  } catch {
    return [];
  }
}

export function subdirectoriesOf(directory: string, pattern = /./): string[] {
  return entriesOf(directory)
    .filter((entry) => entry.isDirectory() && pattern.test(entry.name))
    .map(({ name }) => join(directory, name));
}

/** Caches, which tools recreate by themselves. */
export const CACHE =
  /(^|\/)(__pycache__|\.cache|\.vite|\.vite-temp|\.vitest|\.tmp|\.(pytest|mypy|ruff)_cache|\.lock|\.DS_Store)(\/|$)|\.(pyc|tsbuildinfo)$/;

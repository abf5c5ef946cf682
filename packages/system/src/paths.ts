import { readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";

/** Linux gives up after this many links too. */
const MAX_LINKS = 40;

function orUndefined(read: (path: string) => string, path: string): string | undefined {
  try {
    return read(path);
  } catch {
    return undefined;
  }
}

/** Follows every link, even one whose target does not exist yet. A loop of links gives one of them. */
export function realPathOf(path: string): string {
  let linksLeft = MAX_LINKS;
  const follow = (current: string): string => {
    const real = orUndefined(realpathSync.native, current);
    if (real !== undefined || dirname(current) === current) return real ?? current;
    const entry = join(follow(dirname(current)), basename(current));
    const target = orUndefined(readlinkSync, entry);
    if (target === undefined || linksLeft-- <= 0) return entry;
    // Not `resolve`, which would cancel a `..` against a directory that is itself a link.
    return follow(isAbsolute(target) ? target : `${dirname(entry)}/${target}`);
  };
  return follow(resolve(path));
}

/** Follows every link but the last component, and so gives what deleting `path` would remove. */
export function entryPathOf(path: string): string {
  return join(realPathOf(dirname(path)), basename(path));
}

/** Whether `path` is `directory` or lies below it. It compares the text, and follows no link. */
export function isInside(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory.replace(/\/$/, "")}/`);
}

/** `root` first, and `directory` last. */
export function directoriesDownTo(directory: string, root = "/"): string[] {
  const isTop = directory === root || dirname(directory) === directory;
  return [...(isTop ? [] : directoriesDownTo(dirname(directory), root)), directory];
}

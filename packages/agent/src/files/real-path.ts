import { readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";

/** The same limit as Linux. */
const MAX_LINKS = 40;

/** Resolves every symlink, even one whose target does not exist yet. For a cycle, returns one of its links. */
export function realPathOf(path: string): Promise<string> {
  let linksLeft = MAX_LINKS;
  const follow = async (current: string): Promise<string> => {
    const real = await realpath(current).catch(() => undefined);
    if (real !== undefined || dirname(current) === current) return real ?? current;
    const entry = join(await follow(dirname(current)), basename(current));
    const target = await readlink(entry).catch(() => undefined);
    if (target === undefined || linksLeft-- <= 0) return entry;
    // Not `resolve`, which would cancel a `..` against a directory that is itself a link.
    return follow(isAbsolute(target) ? target : `${dirname(entry)}/${target}`);
  };
  return follow(path);
}

/** With every link followed but the last component: what deleting `path` would remove. */
export async function entryPathOf(path: string): Promise<string> {
  return join(await realPathOf(dirname(path)), basename(path));
}

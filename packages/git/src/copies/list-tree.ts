import type { Dirent } from "node:fs";
import { readdir } from "node:fs/promises";
import { codeOf } from "@fabro/protocol";

/** By relative path. */
export type Tree = Map<string, Dirent>;

const MAX_CONCURRENT_READS = 32;

/** Lists a directory recursively, stopping early once it has more than `limit` entries. Follows no link. */
export async function listTree(top: string, limit = Number.POSITIVE_INFINITY): Promise<Tree> {
  const tree: Tree = new Map();
  const pending = [""];
  const list = async (prefix: string): Promise<void> => {
    for (const entry of await readdir(`${top}/${prefix}`, { withFileTypes: true }).catch(ifMissing([]))) {
      tree.set(prefix + entry.name, entry);
      if (entry.isDirectory()) pending.push(`${prefix}${entry.name}/`);
    }
  };
  while (pending.length > 0 && tree.size <= limit) await Promise.all(pending.splice(0, MAX_CONCURRENT_READS).map(list));
  return tree;
}

/** A `catch` handler that returns `value` for a missing file, and rethrows any other error. */
export function ifMissing<Value>(value: Value): (error: unknown) => Value {
  return (error) => {
    if (codeOf(error) === "ENOENT") return value;
    throw error;
  };
}

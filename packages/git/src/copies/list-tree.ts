import type { Dirent } from "node:fs";
import { readdir } from "node:fs/promises";
import { codeOf } from "@fabro/protocol";

/** By relative path. */
export type Tree = Map<string, Dirent>;

const DIRECTORIES_AT_ONCE = 32;

/** All that is below a directory, or its upper levels once they hold more than `limit`. Follows no link. */
export async function listTree(top: string, limit = Number.POSITIVE_INFINITY): Promise<Tree> {
  const tree: Tree = new Map();
  const pending = [""];
  const list = async (prefix: string): Promise<void> => {
    for (const entry of await readdir(`${top}/${prefix}`, { withFileTypes: true }).catch(ifVanished([]))) {
      tree.set(prefix + entry.name, entry);
      if (entry.isDirectory()) pending.push(`${prefix}${entry.name}/`);
    }
  };
  while (pending.length > 0 && tree.size <= limit) await Promise.all(pending.splice(0, DIRECTORIES_AT_ONCE).map(list));
  return tree;
}

/** For `catch`: takes a missing file for `value`. */
export function ifVanished<Value>(value: Value): (error: unknown) => Value {
  return (error) => {
    if (codeOf(error) === "ENOENT") return value;
    throw error;
  };
}

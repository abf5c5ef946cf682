// Changes the run's repository without running git in it. Call these only while none of the run's commands is running.
import { constants, copyFileSync, lutimesSync, rmSync, statSync } from "node:fs";
import { replaceFile } from "../files.ts";
import type { ConfinedDirectory } from "./confined.ts";

/** A value is a commit, or `ref: NAME` for a symbolic ref. A ref with no value is deleted. */
export function writeRefs(gitDirectory: ConfinedDirectory, updates: ReadonlyMap<string, string | undefined>): void {
  if (updates.size === 0) return;
  const lines =
    gitDirectory
      .read("packed-refs")
      ?.toString()
      .matchAll(/^([0-9a-f]+) (.+)$/gm) ?? [];
  const packed = new Map([...lines].map(([, sha = "", name = ""]) => [name, sha]));
  for (const [name, value] of updates) {
    if (value === undefined || value.startsWith("ref: ")) packed.delete(name);
    else packed.set(name, value);
  }
  gitDirectory.write("packed-refs", [...packed].map(([name, sha]) => `${sha} ${name}\n`).join(""));
  // A ref's own file takes precedence over its line in packed-refs.
  gitDirectory.eachFile("refs", (pinned, name) => updates.has(name) && rmSync(pinned, { force: true }));
  for (const [name, value] of updates) if (value?.startsWith("ref: ")) gitDirectory.write(name, `${value}\n`);
}

/** Keeps the mtime, which git uses to decide whether the index's cached stat data is still valid. */
export function copyIndex(from: string, to: string): void {
  const { atime, mtime } = statSync(from);
  replaceFile(to, (temporary) => {
    copyFileSync(from, temporary, constants.COPYFILE_EXCL);
    lutimesSync(temporary, atime, mtime);
  });
}

export function writeIndex(gitDirectory: ConfinedDirectory, from: string): void {
  gitDirectory.use("index", (pinned) => copyIndex(from, pinned));
}

/** A killed git process leaves its lock files behind, which block the next one. */
export function clearLocks(gitDirectory: ConfinedDirectory): void {
  for (const path of [...gitDirectory.names().filter((name) => name.endsWith(".lock")), "refs", "reftable"])
    gitDirectory.eachFile(path, (pinned, name) => name.endsWith(".lock") && rmSync(pinned, { force: true }));
}

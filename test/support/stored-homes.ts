import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./world.ts";

export const HOMES = join(ROOT, "fixtures", "homes");
export const LINKED_WORKTREES = join(ROOT, "fixtures", "workspaces", "linked.tar.gz");
/** Stands for the scratch directory that a home was recorded in. Nothing else in its files was changed. */
export const FIXTURE_ROOT = "/fixture";

/** Puts a recorded home, and the project that its run works on, in a world. */
export function restoreHome(world, directory) {
  cpSync(join(HOMES, "project"), world.project, { recursive: true });
  for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const path = join(entry.parentPath, entry.name);
    const text = readFileSync(path, "utf8").replaceAll(FIXTURE_ROOT, world.root);
    world.write(join(world.home, path.slice(directory.length)), text);
  }
}

export function replaceInTextFiles(directory, from, to) {
  for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    const bytes = entry.isFile() && readFileSync(path);
    if (bytes && !bytes.includes(0) && bytes.includes(from)) writeFileSync(path, bytes.toString().replaceAll(from, to));
  }
}

/** Puts a recorded home, with its workspaces and the repository that they belong to, in a world. */
export function restoreWorkspaces(world, archive) {
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "-C", world.root]);
  replaceInTextFiles(world.root, FIXTURE_ROOT, world.root);
}

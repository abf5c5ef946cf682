import { constants, existsSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import picomatch from "picomatch";
import type { Repo } from "./repo.ts";
import { gitlinksIn, snapshot } from "./snapshot.ts";

export const DEFAULT_COPY = [".env*", "node_modules"];
/** In the clone of a submodule: its files when the run started. */
export const SUBMODULE_BASE = "refs/fabro/base";

export interface WorktreeRequest {
  directory: string;
  commit: string;
  /** Detached without one. */
  branch?: string;
  /** Which ignored paths come along. */
  copy: readonly string[];
  /** Submodules come as committed, not as they are. */
  clean?: boolean;
}

/** Makes a worktree of `source`, in place of whatever a killed attempt left. Returns the ignored paths that it left behind. */
export async function createWorktree(source: Repo, request: WorktreeRequest): Promise<string[]> {
  const { directory, commit, branch } = request;
  if (existsSync(directory)) await removeWorktree(source, directory);
  mkdirSync(dirname(directory), { recursive: true, mode: 0o700 });
  if (branch) await source.text(["update-ref", `refs/heads/${branch}`, commit]);
  // Twice, which also overrides the lock of an attempt that was killed.
  await source.text([
    "worktree",
    "add",
    "--quiet",
    "--force",
    "--force",
    ...(branch ? [directory, branch] : ["--detach", directory, commit]),
  ]);
  return furnish(source, source.at(directory), request);
}

/** Removes the directory even if the repository that it belonged to is gone. */
export async function removeWorktree(source: Repo, directory: string): Promise<void> {
  await rm(directory, { recursive: true, force: true });
  if (existsSync(source.directory))
    await source.text(["worktree", "remove", "--force", "--force", directory], { allow: [128] });
}

/** Adds what a checkout does not bring: submodules, and the ignored files that the work needs. */
async function furnish(source: Repo, target: Repo, request: WorktreeRequest): Promise<string[]> {
  const leftBehind = await copyIgnored(source, target.directory, request.copy);
  for (const { path, sha } of await gitlinksIn(target, "HEAD")) {
    const [original, clone] = [source.at(join(source.directory, path)), target.at(join(target.directory, path))];
    if (!existsSync(join(original.directory, ".git"))) continue;
    await target.text(["clone", "--quiet", "--shared", "--no-checkout", "--", original.directory, clone.directory]);
    await clone.text(["checkout", "--quiet", "--detach", sha]);
    const base = request.clean ? sha : await snapshot(original, "fabro: base, with the uncommitted files");
    await clone.text(["update-ref", SUBMODULE_BASE, base]);
    await clone.text(["read-tree", "--reset", "-u", base]);
    await clone.text(["reset", "--quiet"]);
    leftBehind.push(...(await furnish(original, clone, request)).map((inner) => `${path}/${inner}`));
  }
  return leftBehind;
}

async function copyIgnored(source: Repo, target: string, patterns: readonly string[]): Promise<string[]> {
  const status = await source.list([
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignored=matching",
    "--untracked-files=normal",
    "--ignore-submodules=all",
  ]);
  const ignored = status.filter((entry) => entry.startsWith("!! ")).map((entry) => entry.slice(3).replace(/\/$/, ""));
  const globs = patterns.map((pattern) => pattern.replace(/^\.?\/|\/(\*\*)?$/g, ""));
  const isWanted = picomatch(
    globs.map((glob) => (glob.includes("/") ? glob : `**/${glob}`)),
    { dot: true },
  );
  // Git names an ignored directory and nothing in it, so a path inside one is taken as it is written.
  const inside = globs.filter(
    (glob) => ignored.some((path) => glob.startsWith(`${path}/`)) && existsSync(join(source.directory, glob)),
  );
  for (const path of [...ignored.filter((path) => isWanted(path)), ...inside])
    await copyPath(join(source.directory, path), join(target, path));
  return ignored.filter((path) => !isWanted(path));
}

/** By reflink where the file system can. A directory's entries are copied side by side, since `cp` takes one file at a time. */
async function copyPath(from: string, to: string): Promise<void> {
  const filter = (path: string): boolean => !lstatSync(path).isSocket() && !lstatSync(path).isFIFO();
  const options = {
    recursive: true,
    force: false,
    verbatimSymlinks: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
    filter,
  };
  if (!lstatSync(from).isDirectory()) return cp(from, to, options);
  mkdirSync(to, { recursive: true });
  await Promise.all(readdirSync(from).map((name) => cp(join(from, name), join(to, name), options)));
}

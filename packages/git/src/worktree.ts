import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FabroError } from "@fabro/protocol/errors";
import { isInside } from "@fabro/protocol/node/bubblewrap";
import { removeTree } from "@fabro/protocol/node/remove-tree";
import { isRepository } from "./files.ts";
import { copyIgnored } from "./ignored.ts";
import type { Repo } from "./repo.ts";
import { gitlinksIn, snapshot } from "./snapshot.ts";
import { SUBMODULE_BASE } from "./submodules.ts";

export const DEFAULT_COPY = [".env*", "node_modules"];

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

/** Where the worktrees of a run's isolated branches are. */
export function branchesDirectory(workspaceDirectory: string): string {
  return join(dirname(workspaceDirectory), ".branches");
}

export function isolatedWorktrees(workspaceDirectory: string): string[] {
  const branches = branchesDirectory(workspaceDirectory);
  return existsSync(branches) ? readdirSync(branches).map((name) => join(branches, name)) : [];
}

/** Makes a worktree of `source`, in place of whatever a killed attempt left. Returns the ignored paths that it left behind. */
export async function createWorktree(source: Repo, request: WorktreeRequest): Promise<string[]> {
  const { directory, commit, branch } = request;
  if (existsSync(directory)) await removeWorktree(source, directory);
  mkdirSync(dirname(directory), { recursive: true, mode: 0o700 });
  if (branch) await setBranch(source, branch, commit);
  // Twice, which also overrides the lock of an attempt that was killed.
  await source.text([
    "worktree",
    "add",
    "--quiet",
    "--force",
    "--force",
    ...(branch ? [directory, branch] : ["--detach", directory, commit]),
  ]);
  return furnish(source, source.at(directory), request, source.directory);
}

async function setBranch(repo: Repo, branch: string, commit: string): Promise<void> {
  await repo.text(["update-ref", `refs/heads/${branch}`, commit]).catch(async (cause: unknown) => {
    for (let name = dirname(branch); name !== "."; name = dirname(name)) {
      if (!(await repo.resolve(`refs/heads/${name}`))) continue;
      const way = `Rename it (git branch -m ${name} ${name}-work) and resume the run, or run with --in-place.`;
      throw new FabroError("git_failed", `Git cannot have both your branch "${name}" and ${branch}. ${way}`, { cause });
    }
    throw cause;
  });
}

/** Removes the directory even if the repository that it belonged to is gone. */
export async function removeWorktree(source: Repo, directory: string): Promise<void> {
  await removeTree(directory);
  if (existsSync(source.directory))
    await source.text(["worktree", "remove", "--force", "--force", directory], { allow: [128] });
}

/** Adds what a checkout does not bring: submodules, and the ignored files that the work needs. */
async function furnish(source: Repo, target: Repo, request: WorktreeRequest, root: string): Promise<string[]> {
  const leftBehind = await copyIgnored(source, target, request.copy, root);
  for (const { path, sha } of await gitlinksIn(target, "HEAD")) {
    const [original, clone] = [source.at(join(source.directory, path)), target.at(join(target.directory, path))];
    if (!isRepository(original.directory)) continue;
    await target.text(["clone", "--quiet", "--shared", "--no-checkout", "--", original.directory, clone.directory]);
    // A checkpoint may link to a commit that only another run's clone has.
    const head = (await clone.resolve(`${sha}^{commit}`)) ?? (await original.text(["rev-parse", "HEAD"]));
    await clone.text(["checkout", "--quiet", "--detach", head]);
    const base = request.clean ? head : await snapshot(original, "fabro: base, with the uncommitted files");
    await clone.text(["update-ref", SUBMODULE_BASE, base]);
    await clone.text(["read-tree", "--reset", "-u", base]);
    await clone.text(["reset", "--quiet"]);
    leftBehind.push(...(await furnish(original, clone, request, root)).map((inner) => `${path}/${inner}`));
  }
  return leftBehind;
}

/** The git directories outside a worktree that it and its submodules read. Ask before a run has written in it. */
export async function storesOf(repo: Repo): Promise<string[]> {
  const own = resolve(repo.directory, await repo.text(["rev-parse", "--git-common-dir"]));
  const borrowed = [...(await repo.text(["count-objects", "-v"])).matchAll(/^alternate: (.*)$/gm)].map(
    ([, path = ""]) => path,
  );
  const found = [...(isInside(own, repo.directory) ? [] : [own]), ...borrowed];
  for (const { path } of await gitlinksIn(repo, "HEAD"))
    if (isRepository(join(repo.directory, path))) found.push(...(await storesOf(repo.at(join(repo.directory, path)))));
  return found;
}

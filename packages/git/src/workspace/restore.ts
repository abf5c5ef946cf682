// Creates a missing private git directory, for a version 0.1 workspace or for a submodule that the run checked out.
import { cpSync, readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import type { RunSpec } from "@fabro/protocol";
import { decodeTime } from "ulid";
import { UNCOMMITTED_BASE } from "../checkout.ts";
import { adoptCopies } from "../copies/plan.ts";
import { isRepository, readIfExists } from "../files.ts";
import { clearRefLocks, historyInCheckout, runRef } from "../refs.ts";
import { GITLINK, gitlinksIn, type readIndex } from "../trees.ts";
import { createPrivateDirectory, createRunRepository, linkUserObjects } from "./git-directories.ts";
import { linkedGitDirectory, linkedRecords, readLinkedWorktree } from "./linked-worktree.ts";
import { readRunRepository, runGitDirectory } from "./run-repository.ts";
import { clearLocks } from "./run-repository-edits.ts";
import { readUserRepository } from "./user-repository.ts";
import type { Workspace } from "./workspace.ts";

type Origin = Pick<NonNullable<RunSpec["git"]>, "base_sha" | "base_branch">;

/** Changes nothing in the working tree, where a worker of version 0.1 may still be running. */
export async function restorePrivateDirectory(workspace: Workspace, origin: Origin): Promise<void> {
  if (workspace.hasState) return;
  const { checkout, branch } = workspace;
  const user = await readUserRepository(checkout, branch);
  linkUserObjects(workspace, user);
  const linked = await linkedGitDirectory(workspace);
  const run = linked ? await readLinkedWorktree(workspace, linked) : undefined;
  const history = await historyInCheckout(checkout, branch, origin, run?.head);
  if (linked && run) {
    const copied = copiesRecordedIn(linked);
    for (const [path, { mode }] of run.index)
      if (mode === GITLINK)
        copied.push(...copiesRecordedIn(join(workspace.directory, path, ".git")).map((inner) => `${path}/${inner}`));
    adoptCopies(workspace.copyPlace(), copied, new Date(decodeTime(basename(workspace.root))));
  }
  await createPrivateDirectory(workspace, user, history);
  const applied = await checkout.resolve(runRef("applied", branch));
  if (applied && !workspace.readApplied()) workspace.writeApplied({ base: origin.base_sha, tree: applied });
}

function copiesRecordedIn(gitDirectory: string): string[] {
  return readIfExists(join(gitDirectory, "fabro-copied"))?.toString().split("\0").filter(Boolean) ?? [];
}

/** A snapshot's checked-out submodules, each given a private git directory. `base` is the snapshot's base commit. */
export async function submodulesOf(workspace: Workspace, tree: string, base: string): Promise<Workspace[]> {
  const found: Workspace[] = [];
  for (const { path, sha } of await gitlinksIn(workspace.history, tree)) {
    const inner = workspace.submodule(path);
    if (!inner.files.has(".git")) continue;
    if (!inner.hasState) await adoptSubmodule(inner, sha, await workspace.history.resolve(`${base}:${path}`));
    found.push(inner);
  }
  return found;
}

async function adoptSubmodule(inner: Workspace, sha: string, shaInBase: string | undefined): Promise<void> {
  const isCheckedOut = isRepository(inner.checkout.directory);
  const user = await readUserRepository(
    isCheckedOut ? inner.checkout : inner.sibling(inner.top).checkout,
    inner.branch,
  );
  if (isCheckedOut) linkUserObjects(inner, user);
  // When the settings come from the enclosing repository, only those about files apply.
  const settings = Object.entries(user.config).filter(([key]) => isCheckedOut || /^(?:core|filter)\./.test(key));
  const history = { base: sha, checkpoints: [sha], userCommits: [], runCommits: [], workBases: {} };
  await createPrivateDirectory(inner, { ...user, config: Object.fromEntries(settings), refs: {} }, history);

  const refs = (await readRunRepository(inner))?.refs;
  // Version 0.1 kept these two in the submodule.
  const [stored, applied] = [refs?.get("refs/fabro/base"), refs?.get(runRef("applied", inner.branch))];
  const base = stored ?? (await inner.history.resolve(`${shaInBase ?? sha}^{commit}`)) ?? sha;
  const [, parent] = await inner.history.lines([
    "rev-list",
    "--no-walk",
    "--format=%P",
    `--grep=^fabro: ${UNCOMMITTED_BASE}$`,
    base,
    "--",
  ]);
  inner.updateState({ base, checkpoints: [parent ?? base] });
  if (applied) inner.writeApplied({ base, tree: applied });
}

/** For a relaunch, when the last worker and all that it started are known to be gone. */
export async function reopenWorkspace(workspace: Workspace, origin: Origin): Promise<void> {
  await clearRefLocks(workspace.checkout, workspace.branch);
  for (const each of [workspace, ...workspace.isolatedBranches()]) {
    // An isolated branch with no state and no linked worktree was never fully created, and will be created again.
    if (each !== workspace && !each.hasState && !(await linkedGitDirectory(each))) continue;
    await restorePrivateDirectory(each, origin);
    await detachLinkedWorktree(each);
    const gitDirectory = await runGitDirectory(each);
    if (gitDirectory) clearLocks(gitDirectory);
  }
}

/** Entries that only link a worktree to its repository, and hold none of its work. */
const LINK_FILES = /^(?:HEAD|commondir|gitdir|locked|config\.worktree|fabro-.*|refs|reftable|modules|.*\.lock)$/;

/** Turns a linked worktree into a repository of its own, with the same HEAD, index and unfinished merge or rebase. */
async function detachLinkedWorktree(workspace: Workspace): Promise<void> {
  const linked = await linkedGitDirectory(workspace);
  if (linked) {
    const user = await readUserRepository(workspace.checkout, workspace.branch);
    const { head, branch, refs } = await readLinkedWorktree(workspace, linked);
    await embedSubmodules(workspace, linked, await readIndexOf(workspace));
    const fill = (directory: string): void => {
      for (const name of readdirSync(linked).filter((name) => !LINK_FILES.test(name)))
        cpSync(join(linked, name), join(directory, name), { recursive: true, preserveTimestamps: true });
    };
    await createRunRepository(workspace, user, {
      head: branch ? `ref: ${branch}` : (head ?? workspace.lastCheckpoint()),
      refs,
      fill,
    });
    const tip = refs.get(`refs/heads/${workspace.branch}`);
    const { checkpoints } = workspace.readState();
    // A worker of version 0.1 may have committed since the private directory was made.
    if (tip && tip !== checkpoints.at(-1)) workspace.updateState({ checkpoints: [...checkpoints, tip] });
  }
  await removeLinkedRecords(workspace, workspace.directory);
}

export async function removeLinkedRecords(workspace: Workspace, below = workspace.root): Promise<void> {
  for (const record of await linkedRecords(workspace, below)) rmSync(record, { recursive: true, force: true });
}

async function readIndexOf(workspace: Workspace): ReturnType<typeof readIndex> {
  return (await readRunRepository(workspace))?.index ?? new Map();
}

/** Moves the repositories of the run's submodules out of `linked`, which is about to be deleted. */
async function embedSubmodules(
  workspace: Workspace,
  linked: string,
  index: Awaited<ReturnType<typeof readIndex>>,
): Promise<void> {
  for (const [path, { mode, sha }] of index) {
    const inner = workspace.submodule(path);
    const from = mode === GITLINK ? (await runGitDirectory(inner))?.path : undefined;
    if (!from?.startsWith(`${linked}/`)) continue;
    if (!inner.hasState)
      await adoptSubmodule(inner, sha, await workspace.history.resolve(`${workspace.readState().base}:${path}`));
    await embedSubmodules(inner, linked, await readIndexOf(inner));
    await workspace.history.text(["config", `--file=${join(from, "config")}`, "--unset", "core.worktree"], {
      allow: [5],
    });
    inner.files.use(".git", (pinned) => {
      rmSync(pinned);
      cpSync(from, pinned, { recursive: true, preserveTimestamps: true });
    });
  }
}

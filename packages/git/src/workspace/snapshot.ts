// A snapshot is a git tree of a working tree's files, written through the private git directory.
import type { RunSettings } from "@fabro/protocol/spec";
import { ignoredInCheckout } from "../checkout.ts";
import { isRepository, withParents } from "../files.ts";
import type { Repo } from "../repo.ts";
import { NOT_SPARSE, stageAll } from "../staging.ts";
import {
  type Edits,
  editIndex,
  filesOfTree,
  GITLINK,
  type IndexEntry,
  isSame,
  readIndex,
  updateIndex,
  withOwnIndex,
} from "../trees.ts";
import { redirectedLinks } from "./links.ts";
import { type RunRepository, readRunRepository } from "./run-repository.ts";
import type { Workspace } from "./workspace.ts";

export interface Snapshot {
  tree: string;
  /** The run's repository at the same moment, if it can be read. */
  run: RunRepository | undefined;
  /** The files in `tree` that git would ignore. */
  forceAdded: string[];
  /** Git with a temporary index that holds `tree`. */
  staged: Repo;
  index: string;
}

/** It can be taken at any moment, takes no lock, and changes nothing but the store. */
export async function withSnapshot<Result>(
  workspace: Workspace,
  excludeGlobs: readonly string[] | undefined,
  work: (snapshot: Snapshot) => Promise<Result>,
): Promise<Result> {
  return withOwnIndex(workspace.git, workspace.index, async (staged, index) => {
    const [run, own] = await Promise.all([readRunRepository(workspace), readIndex(staged)]);
    const tracked = run?.index ?? own;
    await trackAsTheRunDoes(staged, own, tracked);
    const copied = workspace.copiedPaths();
    const forceAdded = await untrackIgnored(workspace, staged, [...tracked.keys()], new Set(copied));
    const unchanged = redirectedLinks(workspace, workspace.readState().links).filter((path) => tracked.has(path));
    const tree = await stageAll(staged, { untrackedIn: ".", excludeGlobs, workspace: { copied, unchanged } });
    return work({ tree, run, forceAdded, staged, index });
  });
}

/**
 * The files alone cannot tell a submodule, a file that was added although it is ignored, or one that a sparse checkout
 * leaves out. The run's index does. Every entry taken from it is compared with its file afterwards.
 */
async function trackAsTheRunDoes(
  staged: Repo,
  own: ReadonlyMap<string, IndexEntry>,
  run: ReadonlyMap<string, IndexEntry>,
): Promise<void> {
  const differing = [...run].filter(
    ([path, entry]) => !isSame(own.get(path), entry) || own.get(path)?.isSkipped !== entry.isSkipped,
  );
  const edits: Edits = new Map(differing);
  for (const path of own.keys()) if (!run.has(path)) edits.set(path, undefined);
  await editIndex(staged, edits);
  await updateIndex(
    staged,
    "--skip-worktree",
    differing.flatMap(([path, { isSkipped }]) => (isSkipped ? path : [])),
  );
}

/** Drops the copies, and the files that are tracked only because a checkpoint took them before they were ignored. Returns the rest. */
async function untrackIgnored(
  workspace: Workspace,
  staged: Repo,
  tracked: readonly string[],
  copied: ReadonlySet<string>,
): Promise<string[]> {
  const isCopy = (path: string): boolean => withParents(path).some((parent) => copied.has(parent));
  const ignored = await staged.list(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"], {
    config: NOT_SPARSE,
  });
  const doubtful = [...new Set([...ignored, ...(copied.size > 0 ? tracked.filter(isCopy) : [])])];
  if (doubtful.length === 0) return [];
  const { base, forceAdded } = workspace.readState();
  const [inBase, inCheckpoint] = await Promise.all([
    filesOfTree(staged, base),
    filesOfTree(staged, workspace.lastCheckpoint()),
  ]);
  const wasForced = new Set(forceAdded);
  const isKept = (path: string): boolean =>
    inBase.has(path) || (!isCopy(path) && (wasForced.has(path) || !inCheckpoint.has(path)));
  await updateIndex(
    staged,
    "--force-remove",
    doubtful.filter((path) => !isKept(path)),
  );
  return doubtful.filter(isKept);
}

/** The files as they are now, as a commit that no branch points to. */
export function commitWorkspace(
  workspace: Workspace,
  message: string,
  author?: RunSettings["git_author"],
): Promise<string> {
  return withSnapshot(workspace, undefined, ({ tree, run, staged }) =>
    staged.commit(tree, [run?.head ?? workspace.lastCheckpoint()], message, author),
  );
}

/** The ignored paths in a working tree and its submodules, with directories not looked into. */
export async function ignoredInWorkspace(workspace: Workspace): Promise<string[]> {
  const [ignored, index] = await Promise.all([ignoredInCheckout(workspace.git), readIndex(workspace.git)]);
  for (const [path, { mode }] of index) {
    const inner = mode === GITLINK ? workspace.submodule(path) : undefined;
    if (inner?.hasState && isRepository(inner.directory))
      ignored.push(...(await ignoredInWorkspace(inner)).map((inside) => `${path}/${inside}`));
  }
  return ignored;
}

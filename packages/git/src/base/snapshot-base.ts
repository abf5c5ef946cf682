import { statOf, withParents } from "../files.ts";
import { asList, type Repo } from "../repo.ts";
import { changesBetween, editTree } from "../trees.ts";
import { wholeAmong } from "../workspace/objects.ts";
import type { RunRepository } from "../workspace/run-repository.ts";
import type { Snapshot } from "../workspace/snapshot.ts";
import type { Workspace, WorkspaceState } from "../workspace/workspace.ts";
import { commitsMadeIn, type FileSource, fileSourcesOf, keepsFilesOf } from "./head-moves.ts";
import { withoutSweptChanges } from "./user-changes.ts";
import { commitBase, committedPartOf, type WorkBase, workBaseOf } from "./work-base.ts";

/** The workspace's state, plus what the run has fetched and committed since the last checkpoint. */
export async function stateWith(workspace: Workspace, run: RunRepository | undefined): Promise<WorkspaceState> {
  const { history: repo } = workspace;
  const state = workspace.readState();
  const fetched = run?.fetched.filter((commit) => !state.userCommits.includes(commit)) ?? [];
  const made = [...new Set([...state.runCommits, ...commitsMadeIn(run?.moves ?? [])])];
  // Fetched commits on top of the run's own count as the run's, unless the user has them: the two cannot be separated.
  const onTop =
    fetched.length > 0 && made.length > 0
      ? await repo.commits(await wholeAmong(repo, fetched, made), made, ["--ancestry-path"])
      : [];
  const beyondUsers = new Set(onTop.length > 0 ? await repo.commits(onTop, state.userCommits) : []);
  return {
    ...state,
    userCommits: [...new Set([...state.userCommits, ...fetched])],
    runCommits: [...made, ...onTop.filter((commit) => beyondUsers.has(commit))],
  };
}

/** The base to compare a snapshot with. Also returns the files that the run untracked and now ignores. */
export async function baseOfSnapshot(
  workspace: Workspace,
  snapshot: Snapshot,
): Promise<WorkBase & { untracked: string[] }> {
  const found = await (workspace.prefix === "" ? baseOfTop : baseOfSubmodule)(workspace, snapshot);
  const { history: repo } = workspace;
  const ignored = await ignoredDeletions(workspace, snapshot, found.base);
  if (ignored.length === 0) return { ...found, untracked: [] };
  const committed = await committedPartOf(repo, found.base);
  const uncommitted = new Set(await repo.changedPaths(committed, found.base));
  // `git clean` deletes ignored files without anyone naming them, so uncommitted ones stay even if they are gone.
  const untracked = ignored.filter((path) => workspace.files.has(path) || uncommitted.has(path));
  const edits = new Map(untracked.map((path) => [path, undefined]));
  const parent = await repo.commit(await editTree(repo, committed, edits), [committed], "untracked");
  return { ...found, base: await commitBase(repo, await editTree(repo, found.base, edits), parent), untracked };
}

async function baseOfTop(workspace: Workspace, { tree, run }: Snapshot): Promise<WorkBase> {
  const { history: repo } = workspace;
  const lastCheckpoint = workspace.lastCheckpoint();
  const head = run?.head;
  if (!head && run?.shallowBase) return baseAfterShallowFetch(workspace, tree, run.shallowBase);
  // Without a HEAD there is no history to tell why a file is missing, so assume that git may have discarded it.
  const sources: ReadonlyMap<string, FileSource> = head
    ? await fileSourcesOf(repo, run.moves, { head, tree, lastCheckpoint })
    : new Map([[tree, { from: lastCheckpoint, mayDiscard: true }]]);
  return workBaseOf(repo, await stateWith(workspace, run), head ? [head, ...run.merging] : [], tree, sources);
}

/** The store lacks the history of `fetched`, so a commit with its files stands in for it. */
async function baseAfterShallowFetch(workspace: Workspace, tree: string, fetched: string): Promise<WorkBase> {
  const { history: repo } = workspace;
  const state = workspace.readState();
  const standIn = await repo.commit(`${fetched}^{tree}`, [await committedPartOf(repo, state.base)], "fetched");
  const sources = new Map([[tree, { from: standIn, mayDiscard: true }]]);
  return { ...(await workBaseOf(repo, { ...state, userCommits: [standIn] }, [], tree, sources)), taken: [fetched] };
}

/** The user's changes in a submodule are not committed there, so a `git stash` or `git clean` takes them away. */
async function baseOfSubmodule(workspace: Workspace, { tree }: Snapshot): Promise<WorkBase> {
  const { history: repo } = workspace;
  const { base, checkpoints } = workspace.readState();
  const [start = base] = checkpoints;
  if (start === base) return { base, taken: [], swept: [] };
  const { tree: kept, swept } = await keptUncommitted(repo, { without: start, with: base }, tree);
  return { base: swept.length === 0 ? base : await commitBase(repo, kept, start), taken: [], swept };
}

/** Like `withoutSweptChanges`, for user changes that reached the run only as files, and so have no history. */
async function keptUncommitted(
  repo: Repo,
  given: { without: string; with: string },
  tree: string,
): ReturnType<typeof withoutSweptChanges> {
  const mayDiscard = !(await keepsFilesOf(repo, tree, given.with, given.without));
  return withoutSweptChanges(repo, { ...given, given }, tree, [
    { from: given.with, to: tree, mayClean: true, mayDiscard },
  ]);
}

/** Adds to `base` the user's uncommitted files that hold a secret. No commit has them, but they are not run work. */
export async function withSecretFiles(workspace: Workspace, base: string, tree: string): Promise<string> {
  const { history: repo } = workspace;
  const { secretFiles = [] } = workspace.readState();
  if (secretFiles.length === 0) return base;
  const given = { without: base, with: await editTree(repo, base, new Map(secretFiles)) };
  return commitBase(repo, (await keptUncommitted(repo, given, tree)).tree, await committedPartOf(repo, base));
}

async function ignoredDeletions({ files }: Workspace, { staged, tree }: Snapshot, base: string): Promise<string[]> {
  // Git refuses to answer for a path behind a link or a file.
  const isReachable = (path: string): boolean =>
    withParents(path)
      .slice(0, -1)
      .every((parent) => files.use(parent, statOf)?.isDirectory() !== false);
  const deleted = (await changesBetween(staged, base, tree))
    .filter(({ path, after }) => !after && isReachable(path) && !files.use(path, statOf)?.isDirectory())
    .map(({ path }) => `./${path}`);
  if (deleted.length === 0) return [];
  const options = { input: asList(deleted), allow: [1, 128] };
  return (await staged.list(["check-ignore", "-z", "--no-index", "--stdin"], options)).map((path) => path.slice(2));
}

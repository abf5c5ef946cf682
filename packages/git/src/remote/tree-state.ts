// Makes a working tree on one machine like its twin on another. The other side may be hostile, so all it names is checked.
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { excerpt, FabroError, isPlainPath, type TreeHistory, type TreeState } from "@fabro/protocol";
import { statOf, withScratch } from "../files.ts";
import { restore } from "../steps/restore.ts";
import { Snapshotter } from "../steps/snapshotter.ts";
import type { FileChange, RepositoryState, StepSnapshot } from "../steps/step-snapshot.ts";
import { createRawGitDirectory, fileChanges, MAX_SNAPSHOT_FILE_BYTES } from "../steps/step-snapshot.ts";
import { gitlinksIn, isRegular } from "../trees.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { existingAmong } from "./packs.ts";

/** The rest of a git directory is of one machine, or can make git run a program. */
const SHARED_GIT_FILE =
  /^(?:HEAD|index|\w+_HEAD|MERGE_\w+|SQUASH_MSG|AUTO_MERGE|BISECT_\w+|packed-refs|info\/exclude|(?:refs|logs|rebase-\w+|sequencer)\/.+)$/;
const HASH = /^[0-9a-f]{40,64}$/;

export const workingTreeNamed = (workspace: Workspace, name: string): Workspace =>
  name === "" ? workspace : workspace.isolatedBranch(name);

/** Outermost first. */
export async function withSubmodules(workspace: Workspace): Promise<Workspace[]> {
  const found = [workspace];
  if (!workspace.files.has(".gitmodules")) return found;
  for (const { path } of await gitlinksIn(workspace.history, workspace.lastCheckpoint()))
    if (workspace.submodule(path).hasState) found.push(...(await withSubmodules(workspace.submodule(path))));
  return found;
}

function historyOf(workspace: Workspace): TreeHistory {
  const {
    objectFormat: _format,
    lfs: _lfs,
    secretFiles: _files,
    config: _config,
    links: _links,
    ...history
  } = workspace.readState();
  return history;
}

export async function describeTree(workspace: Workspace, name: string, snapshot: string): Promise<TreeState> {
  const all = await withSubmodules(workspace);
  return {
    name,
    snapshot,
    links: all.flatMap((each) => Object.keys(each.readState().links).map((path) => each.prefix + path)),
    histories: Object.fromEntries(all.map((each) => [each.prefix, historyOf(each)])),
  };
}

function commitsOf({ base, checkpoints, workBases }: TreeHistory): string[] {
  return [base, ...checkpoints, ...Object.values(workBases).map(({ base }) => base)];
}

/** The objects that must go along with `tree`. */
export function objectsOfTree({ snapshot, histories }: TreeState): string[] {
  const ofHistory = (history: TreeHistory): string[] => [
    ...commitsOf(history),
    ...Object.values(history.workBases).flatMap(({ taken }) => taken),
    ...history.runCommits,
    ...(history.lastHead ? [history.lastHead] : []),
  ];
  return [snapshot, ...Object.values(histories).flatMap(ofHistory)];
}

/** With an index of its own. It stores files of any size, since the other machine has no other copy. */
export function withSnapshotter<Result>(
  workspace: Workspace,
  seed: string,
  work: (snapshots: Snapshotter) => Promise<Result>,
): Promise<Result> {
  createRawGitDirectory(workspace);
  return withScratch(workspace.privateRoot, (scratch) => {
    const snapshots = new Snapshotter(workspace, seed, join(scratch, "index"));
    snapshots.touched.close();
    snapshots.maxFileBytes = Number.POSITIVE_INFINITY;
    return work(snapshots);
  });
}

function refuse(what: string, name: unknown): never {
  const shown = excerpt(JSON.stringify(name) ?? "", 200);
  throw new FabroError("invalid_request", `The other machine sent ${what} that is not allowed: ${shown}`);
}

function checkPaths(paths: Iterable<string>): void {
  for (const path of paths) if (typeof path !== "string" || !isPlainPath(path)) refuse("a path", path);
}

function checkedPermissions(permissions: ReadonlyMap<string, number>): Map<string, number> {
  checkPaths(permissions.keys());
  return new Map([...permissions].map(([path, bits]) => [path, bits & 0o777]));
}

function sharedRepositories({ repositories }: StepSnapshot, prefixes: readonly string[]): Map<string, RepositoryState> {
  const sharedPart = ({ files, indexTree }: RepositoryState): RepositoryState => {
    const shared = new Map([...files].filter(([path]) => SHARED_GIT_FILE.test(path)));
    checkPaths(shared.keys());
    for (const hash of [...shared.values(), ...(indexTree === undefined ? [] : [indexTree])])
      if (typeof hash !== "string" || !HASH.test(hash)) refuse("an object name", hash);
    return { files: shared, indexTree };
  };
  return new Map(
    [...repositories].flatMap(([prefix, state]) => (prefixes.includes(prefix) ? [[prefix, sharedPart(state)]] : [])),
  );
}

/** Copies each file that is about to be replaced, and that neither snapshot holds, to `directory`. Returns their paths. */
function saveEdits(workspace: Workspace, changes: readonly [string, FileChange][], directory: string): string[] {
  return changes.flatMap(([path, { before, after }]) => {
    const isSmall = (workspace.files.use(path, statOf)?.size ?? 0) <= MAX_SNAPSHOT_FILE_BYTES;
    const bytes = isSmall ? workspace.files.read(path) : undefined;
    if (!bytes) return [];
    const algorithm = (before ?? after)?.sha.length === 40 ? "sha1" : "sha256";
    const hash = createHash(algorithm).update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
    if (hash === before?.sha || hash === after?.sha) return [];
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), bytes, { flush: true });
    return path;
  });
}

/**
 * Makes the changes from the snapshot `since`, or else from the files as they are, to `tree`. Safe to repeat.
 * With `filesOnly`, commits and refs stay as they are. Returns warnings for the user.
 */
export function receiveTree(
  workspace: Workspace,
  tree: TreeState,
  { since, filesOnly = false }: { since?: string; filesOnly?: boolean },
): Promise<string[]> {
  return withSnapshotter(workspace, tree.snapshot, async (snapshots) => {
    const all = await withSubmodules(workspace);
    const prefixes = filesOnly ? [] : all.map(({ prefix }) => prefix);
    const [from, to] = [await (since ? snapshots.read(since) : snapshots.take()), await snapshots.read(tree.snapshot)];
    const links = new Set([...tree.links, ...(await describeTree(workspace, tree.name, to.id)).links]);
    const changes = [...(await fileChanges(snapshots.git, from, to))].filter(
      ([path, { isInTree, after }]) => isInTree && !(links.has(path) && after && !isRegular(after)),
    );
    checkPaths(changes.map(([path]) => path));
    const plan = {
      from: { ...from, repositories: sharedRepositories(from, prefixes) },
      edits: new Map(changes.map(([path, { after }]) => [path, after])),
      permissions: checkedPermissions(to.permissions),
      directories: checkedPermissions(to.directories),
      repositories: sharedRepositories(to, prefixes),
      unsaved: new Set<string>(),
    };
    const updates = filesOnly
      ? []
      : await Promise.all(all.map((each) => planHistory(each, tree.histories[each.prefix])));

    const aside = join(workspace.root, ".replaced", to.id.slice(0, 12));
    const saved = since ? saveEdits(workspace, changes, aside) : [];
    const existing = new Set([...saved, ...changes.flatMap(([path, { before }]) => (before ? path : []))]);
    const written = new Set((await restore(snapshots, { ...plan, existing })).files);
    for (const update of updates) await update?.();
    const failed = changes.flatMap(([path, { after }]) => (after && !written.has(path) ? path : []));
    const listed = (paths: readonly string[]): string => excerpt(paths.join(", "), 400);
    return [
      ...(saved.length > 0
        ? [`These files were edited on both machines: ${listed(saved)}. The replaced versions are in ${aside}.`]
        : []),
      ...(failed.length > 0 ? [`These files could not be written to ${workspace.directory}: ${listed(failed)}`] : []),
    ];
  });
}

/** Checks a history. The function that it returns stores it. */
async function planHistory(
  workspace: Workspace,
  given: TreeHistory | undefined,
): Promise<(() => Promise<void>) | undefined> {
  const own = historyOf(workspace);
  const { history: repo } = workspace;
  const sameOf = (history: TreeHistory): unknown => JSON.parse(JSON.stringify({ ...history, userCommits: [] }));
  if (!given || isDeepStrictEqual(sameOf(own), sameOf(given))) return undefined;
  const known = new Set(commitsOf(own));
  for (const commit of new Set(commitsOf(given)))
    if (!known.has(commit)) checkPaths(await repo.list(["ls-tree", "-r", "-z", "--name-only", `${commit}^{commit}`]));
  const userCommits = [...(await existingAmong(repo, [...own.userCommits, ...given.userCommits])).keys()];
  return async () => {
    const last = workspace.lastCheckpoint();
    workspace.updateState({ ...given, userCommits });
    // As after a checkpoint, the private index tells which files the run has staged since.
    if (last !== workspace.lastCheckpoint())
      await workspace.git.text(["read-tree", "--reset", workspace.lastCheckpoint()]);
  };
}

// The workspace of a run on a machine with a disk of its own is mirrored here, at the usual path, so that every command
// that reads a workspace works on it. The mirror is also what another machine starts from if that one is lost.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Opened, OpenRequest, RunSpec, SaveRequest, TreeState } from "@fabro/protocol";
import { FabroError, messageOf } from "@fabro/protocol";
import { readIfExists, writeAtomic } from "../files.ts";
import { createRunBranch, fetchFromRun, publishCheckpoint, runRef } from "../refs.ts";
import { createWorkspace, removeIsolatedBranch } from "../workspace/create.ts";
import { addCaptures, readCaptures } from "../workspace/isolated-branches.ts";
import { Workspace } from "../workspace/workspace.ts";
import { packForMachine } from "./outgoing.ts";
import { addPack } from "./packs.ts";
import { describeTree, receiveTree, withSnapshotter, workingTreeNamed } from "./tree-state.ts";

export interface MirroredRun {
  directory: string;
  repositoryRoot: string;
  start: string;
  git: NonNullable<RunSpec["git"]>;
  /** The patterns of the ignored files to send. */
  copy: readonly string[];
  env: Record<string, string>;
}

interface MirrorRecord {
  /** The token of the machine whose files are the newest. */
  holder?: string;
  /** Where those files are, for a person. */
  place?: string;
  /** By working tree: the snapshot that the mirror was last brought to, and the one that it is being brought to. */
  trees: Record<string, { snapshot?: string; pending?: TreeState }>;
  /** The commits that the user's repository has been given, by the ref's short name. The run's branch is "". */
  published: Record<string, string>;
}

const workspaceOf = ({ directory, repositoryRoot, env }: MirroredRun): Workspace =>
  Workspace.at(directory, repositoryRoot, env);
const recordFile = ({ privateRoot }: Workspace): string => join(privateRoot, "mirror.json");
const writeRecord = (workspace: Workspace, record: MirrorRecord): void =>
  writeAtomic(recordFile(workspace), JSON.stringify(record));

function readRecord(workspace: Workspace): MirrorRecord {
  return JSON.parse(readIfExists(recordFile(workspace))?.toString() ?? "null") ?? { trees: {}, published: {} };
}

export const isMirror = (workspace: Workspace): boolean => existsSync(recordFile(workspace));

/** Where the packs that come and go are written. */
export const transferDirectoryOf = (run: MirroredRun): string => join(workspaceOf(run).privateRoot, "transfer");

/** Where the run's files are on another machine, until that is cleaned. */
export function placeOnMachine(workspace: Workspace): string | undefined {
  const { holder, place } = readRecord(workspace);
  return holder && place;
}

/** Whether another machine may have work that the mirror lacks. */
export const isOnMachine = (run: MirroredRun): boolean => readRecord(workspaceOf(run)).holder !== undefined;

/** The machine was cleaned, so from now on the mirror is the newest. */
export function releaseMachine(run: MirroredRun): void {
  const workspace = workspaceOf(run);
  const { holder, ...record } = readRecord(workspace);
  if (holder) writeRecord(workspace, record);
}

/** Makes a working tree that is missing, on either machine. `workspace` is the run's own. */
export async function ensureWorkingTree(
  workspace: Workspace,
  { name, histories }: TreeState,
  request: Omit<Parameters<typeof createWorkspace>[1], "base" | "commit">,
): Promise<{ isNew: boolean }> {
  const own = workingTreeNamed(workspace, name);
  if (own.hasState && existsSync(own.directory)) return { isNew: false };
  const { base = "", checkpoints = [] } = histories[""] ?? {};
  await createWorkspace(own, {
    ...request,
    base,
    commit: checkpoints.at(-1) ?? base,
    parent: name ? workspace : undefined,
  });
  return { isNew: true };
}

const withoutCopies = ({
  start,
  git,
}: MirroredRun): Omit<Parameters<typeof createWorkspace>[1], "base" | "commit"> => ({
  start,
  clean: git.clean,
  copy: [],
  env: {},
  fromSettings: [],
});

async function bringTo(run: MirroredRun, record: MirrorRecord, tree: TreeState): Promise<string[]> {
  const workspace = workspaceOf(run);
  const { isNew } = await ensureWorkingTree(workspace, tree, withoutCopies(run));
  const since = isNew ? undefined : record.trees[tree.name]?.snapshot;
  record.trees[tree.name] = { snapshot: since, pending: tree };
  writeRecord(workspace, record);
  try {
    const warnings = await receiveTree(workingTreeNamed(workspace, tree.name), tree, { since });
    record.trees[tree.name] = { snapshot: tree.snapshot };
    return warnings;
  } catch (error) {
    // What was refused must not be tried again at every launch. It is refused before any file changes.
    if (error instanceof FabroError) record.trees[tree.name] = { snapshot: since };
    throw error;
  } finally {
    writeRecord(workspace, record);
  }
}

async function createMirror(run: MirroredRun): Promise<void> {
  const [workspace, { git }] = [workspaceOf(run), run];
  const commit = git.start_sha ?? git.base_sha;
  mkdirSync(workspace.root, { recursive: true, mode: 0o700 });
  // What comes from the other machine is trusted no more than what a sandbox writes.
  writeFileSync(workspace.sandboxMarker, "");
  await createRunBranch(workspace.checkout, workspace.branch, commit);
  await createWorkspace(workspace, { ...withoutCopies(run), base: git.base_sha, commit, workBase: git.start_base_sha });
  writeRecord(workspace, { trees: {}, published: {} });
}

/** The mirror's working trees as they are now, with what a person or `fabro update` has changed in them. */
async function currentTrees(run: MirroredRun, record: MirrorRecord): Promise<Opened["trees"]> {
  const workspace = workspaceOf(run);
  const trees: Opened["trees"] = [];
  for (const name of Object.keys(record.trees).sort()) {
    const own = workingTreeNamed(workspace, name);
    const { snapshot, pending } = record.trees[name] ?? {};
    const isMissing = snapshot && own.hasState && !existsSync(own.directory);
    const due = pending ?? (isMissing ? await describeTree(own, name, snapshot) : undefined);
    if (due) await bringTo(run, record, due);
    const since = record.trees[name]?.snapshot;
    if (since === undefined || !own.hasState) continue;
    const { id } = await withSnapshotter(own, since, (snapshots) => snapshots.take());
    trees.push({ ...(await describeTree(own, name, id)), since });
  }
  return trees;
}

/** Writes the packs that a worker needs to the transfer directory. `isMade` says that the run has its workspace. */
export async function openMirror(
  run: MirroredRun,
  { token, cached, place }: OpenRequest,
  { isMade, journal }: { isMade: boolean; journal: string },
): Promise<Opened> {
  const workspace = workspaceOf(run);
  if (!isMade) await createMirror(run);
  if (!workspace.hasState || !isMirror(workspace))
    throw new FabroError(
      "no_workspace",
      `${workspace.root} has been deleted. Use fabro fork to go on from a checkpoint.`,
    );
  const record = readRecord(workspace);
  const isCurrent = token !== undefined && token === record.holder;
  const state = { isCurrent, trees: await currentTrees(run, record), captures: readCaptures(workspace) };
  const packed = await packForMachine(run, workspace, { ...state, cached, journal, to: transferDirectoryOf(run) });
  const holder = isCurrent ? token : randomUUID();
  if (!isCurrent) for (const { name, snapshot } of state.trees) record.trees[name] = { snapshot };
  writeRecord(workspace, { ...record, holder, place });
  return { ...state, ...packed, token: holder, wasLost: !isCurrent && record.holder !== undefined };
}

/** Stores what a worker sent, with `pack` if it has one. Returns warnings for the user. */
export async function saveToMirror(run: MirroredRun, request: SaveRequest, pack: string): Promise<string[]> {
  const { tree, branches, captures, published } = request;
  const workspace = workspaceOf(run);
  if (tree.name === "" && tree.histories[""]?.base !== run.git.base_sha)
    throw new FabroError("invalid_request", "The other machine named a base that is not the run's.");
  if (request.hasPack) await addPack(workspace.history, pack);
  const record = readRecord(workspace);
  const warnings = await bringTo(run, record, tree);
  addCaptures(workspace, captures);

  const gone = Object.keys(record.trees).filter((name) => name !== "" && !branches.includes(name));
  for (const name of gone) {
    await removeIsolatedBranch(workspace.isolatedBranch(name));
    delete record.trees[name];
  }
  const fresh = Object.entries(published).filter(([name, commit]) => record.published[name] !== commit);
  const prefix = runRef("parallel", workspace.branch);
  await fetchFromRun(workspace, new Map(fresh.map(([name, commit]) => [`${prefix}/${name}`, commit])));
  const last = workspace.lastCheckpoint();
  const obstacle = record.published[""] !== last && (await publishCheckpoint(workspace).catch(messageOf));
  if (obstacle) warnings.push(`${workspace.branch} was not updated: ${obstacle}.`);
  if (gone.length + fresh.length > 0 || record.published[""] !== last)
    writeRecord(workspace, { ...record, published: { ...published, "": last } });
  return warnings;
}

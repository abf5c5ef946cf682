// Starts a fork from one of its source's snapshots.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { RunSummary } from "@fabro/protocol";
import { isRepository } from "../files.ts";
import { gitlinksIn, isRegular } from "../trees.ts";
import { workspaceOf } from "../work.ts";
import { linkObjects } from "../workspace/objects.ts";
import { writeRefs } from "../workspace/run-repository-edits.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { headOf, NO_REPOSITORY } from "./repository-state.ts";
import { restore } from "./restore.ts";
import type { RestorePlan } from "./reversal.ts";
import { Snapshotter } from "./snapshotter.ts";
import { type FileChange, fileChanges, type StepSnapshot } from "./step-snapshot.ts";

/** Gives a run that is yet to start the snapshots of the run that it was forked from. Hard links take no space. */
export function inheritSnapshots(sourceRun: RunSummary, forkRun: RunSummary, env: NodeJS.ProcessEnv): void {
  const [source, fork] = [workspaceOf(sourceRun, env), workspaceOf(forkRun, env)];
  if (!source || !fork) return;
  mkdirSync(join(fork.store, "pack"), { recursive: true, mode: 0o700 });
  linkObjects(source.store, fork.store);
}

/** What a fork takes from its source's git directory, besides HEAD and the index. The rest names the source. */
const INHERITED =
  /^(?:MERGE_\w+|(?:CHERRY_PICK|REVERT)_HEAD|index|(?:logs\/)?refs\/stash|refs\/(?:heads|tags)\/(?!fabro\/run\/).*)$/;

async function compareWith(
  workspace: Workspace,
  id: string,
): Promise<{ snapshots: Snapshotter; from: StepSnapshot; to: StepSnapshot; changes: [string, FileChange][] }> {
  const snapshots = new Snapshotter(workspace, id);
  snapshots.touched.close();
  const [from, to] = [await snapshots.take(), await snapshots.read(id)];
  // Redirected links lead into the workspace that they are in.
  const { links } = workspace.readState();
  const changes = [...(await fileChanges(snapshots.git, from, to))].filter(
    ([path, { isInTree, after }]) => isInTree && !(Object.hasOwn(links, path) && after && !isRegular(after)),
  );
  return { snapshots, from, to, changes };
}

function editsFor(
  changes: readonly [string, FileChange][],
  { unsaved }: StepSnapshot,
): Pick<RestorePlan, "edits" | "existing"> {
  return {
    edits: new Map(changes.flatMap(([path, { after }]) => (unsaved.has(path) ? [] : [[path, after] as const]))),
    existing: new Set(changes.flatMap(([path, { before }]) => (before ? path : []))),
  };
}

/** For a fork from a checkpoint: takes from a snapshot what no commit holds, the `withheld` files and submodules' files. */
export async function restoreUncommitted(workspace: Workspace, id: string, withheld: readonly string[]): Promise<void> {
  const submodules = (await gitlinksIn(workspace.history, workspace.lastCheckpoint())).map(({ path }) => `${path}/`);
  if (withheld.length + submodules.length === 0) return;
  const { snapshots, from, to, changes } = await compareWith(workspace, id);
  const isWanted = (path: string): boolean =>
    withheld.includes(path) ||
    submodules.some((prefix) => path.startsWith(prefix) && isRepository(join(workspace.directory, prefix)));
  await restore(snapshots, {
    from,
    ...editsFor(
      changes.filter(([path]) => isWanted(path)),
      to,
    ),
    permissions: new Map([...from.permissions, ...[...to.permissions].filter(([path]) => isWanted(path))]),
    directories: from.directories,
    repositories: new Map(),
    unsaved: new Set(),
  });
}

/** Gives a working tree that was just made the files and commits of a snapshot. Returns the paths that it lacks. */
export async function restoreInherited(workspace: Workspace, id: string): Promise<string[]> {
  const { snapshots, from, to, changes } = await compareWith(workspace, id);
  const sizeOf = (stamp: string | undefined): string | undefined => stamp?.split(" ")[0];
  const unsaved = [...to.unsaved].filter(([path, stamp]) => sizeOf(stamp) !== sizeOf(from.unsaved.get(path)));
  const [own, source] = [from, to].map(({ repositories }) => repositories.get("") ?? NO_REPOSITORY);
  const files = new Map([
    ...(own?.files ?? []),
    ...[...(source?.files ?? [])].filter(([path]) => INHERITED.test(path)),
  ]);
  const { notRestored } = await restore(snapshots, {
    from,
    ...editsFor(changes, to),
    permissions: to.permissions,
    directories: to.directories,
    repositories: new Map([
      ["", { files, indexTree: source?.indexTree ?? (files.has("index") ? undefined : own?.indexTree) }],
    ]),
    unsaved: new Set(unsaved.map(([path]) => path)),
  });
  const head = source && (await headOf(snapshots.git, source));
  const gitDirectory = workspace.files.at(".git");
  const branch = /^ref: (.*)/.exec(`${gitDirectory.read("HEAD")}`)?.[1];
  if (head && branch) writeRefs(gitDirectory, new Map([[branch, head]]));
  else if (head) gitDirectory.write("HEAD", `${head}\n`);
  return notRestored;
}

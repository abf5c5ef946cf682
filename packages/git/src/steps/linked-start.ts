// A linked run starts from before a step of another run, and keeps what others have changed in that run's files since.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { FabroError, type RunSummary, type StepChange, shortId } from "@fabro/protocol";
import { withParents, withScratch } from "../files.ts";
import { changesBetween, editTree } from "../trees.ts";
import { workspaceOf } from "../work.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { planReversal } from "./reversal.ts";
import { Snapshotter } from "./snapshotter.ts";
import { keysThatDiffer, messageOf, readSnapshot } from "./step-snapshot.ts";

export interface LinkedStartRequest {
  /** The snapshot from before the first undone step, and the run's newest. */
  before: string;
  newest: string;
  /** Whether what changed since `newest` is a person's, and not a step's or another run's. */
  isIdle: boolean;
  /** What the undone steps changed, oldest first. */
  changes: StepChange[];
  /** The files that undone isolated branches changed. Their join may have brought those in, outside any step. */
  joinedFiles: string[];
}

export interface LinkedStart {
  /** `before`, with the others' changes. Undefined if there are none. */
  snapshot?: string;
  /** The files in which others' changes overlap the steps'. The snapshot lacks the overlapping lines. */
  conflicts: string[];
  /** The files that are too large for a snapshot, and that have changed since `before`. */
  unsaved: string[];
}

function withSnapshots(run: RunSummary, env: NodeJS.ProcessEnv): Workspace {
  const workspace = workspaceOf(run, env);
  if (workspace?.hasState) return workspace;
  throw new FabroError("no_workspace", `The snapshots of run ${shortId(run.run_id)} were deleted with its workspace.`);
}

/** The files that are too large for a snapshot. Refuses if the run's snapshots are gone, even without an `id`. */
export async function unsavedIn(run: RunSummary, id: string | undefined, env: NodeJS.ProcessEnv): Promise<string[]> {
  const { history } = withSnapshots(run, env);
  return id === undefined ? [] : [...(await readSnapshot(history, id)).unsaved.keys()];
}

/** Changes nothing but the run's object store, so it is safe beside the run's worker. */
export function planLinkedStart(
  run: RunSummary,
  request: LinkedStartRequest,
  env: NodeJS.ProcessEnv,
): Promise<LinkedStart> {
  const workspace = withSnapshots(run, env);
  return withScratch(workspace.privateRoot, async (scratch) => {
    const snapshots = new Snapshotter(workspace, request.newest, join(scratch, "index"));
    snapshots.touched.close();
    const mayScan = request.isIdle && existsSync(workspace.directory);
    const [before, now] = [
      await snapshots.read(request.before),
      await (mayScan ? snapshots.take() : snapshots.read(request.newest)),
    ];
    // Every branch goes back, so it no longer matters whose a change was.
    const spans = new Map(
      request.changes.map((change) => [change.before + change.after, { ...change, overlap: undefined }]),
    );
    const plan = await planReversal(snapshots, [...spans.values()], now);
    const joined = new Set(request.joinedFiles);
    const isOthers = (path: string): boolean =>
      !joined.has(path) && !withParents(path).some((part) => plan.unsaved.has(part) || plan.unsaved.has(`${part}/`));
    const reversed = await editTree(workspace.history, now.tree, plan.edits);
    const others = (await changesBetween(workspace.history, before.tree, reversed)).filter(({ path }) =>
      isOthers(path),
    );
    const conflicts = [...plan.conflicts].filter(isOthers);
    const unsaved = keysThatDiffer(before.unsaved, now.unsaved).filter(
      (path) => now.unsaved.has(path) && isOthers(path),
    );
    if (others.length === 0) return { conflicts, unsaved };

    const paths = new Set(others.map(({ path }) => path));
    const permissions = new Map([
      ...[...before.permissions].filter(([path]) => !paths.has(path)),
      ...[...plan.permissions].filter(([path]) => paths.has(path)),
    ]);
    const tree = await editTree(
      workspace.history,
      before.tree,
      new Map(others.map(({ path, after }) => [path, after])),
    );
    return {
      snapshot: await workspace.history.commit(tree, [], messageOf({ ...before, permissions })),
      unsaved,
      conflicts,
    };
  });
}

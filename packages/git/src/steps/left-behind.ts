import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { changesBetween } from "../trees.ts";
import { filesIn, workOf, workspaceOf } from "../work.ts";
import { readSnapshot } from "./step-snapshot.ts";

/** What a run that starts from one of another's snapshots does not get from it. */
export interface LeftBehind {
  /** The files that are too large for the snapshot. */
  unsaved: string[];
  /** The files of the source run's work that differ now from the snapshot. */
  changedSince: string[];
}

/** Refuses if the run's snapshots are gone. Without `snapshotId`, that is all it does. */
export async function leftBehindAt(
  run: RunSummary,
  snapshotId: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<LeftBehind> {
  const workspace = workspaceOf(run, env);
  const gone = (): never => {
    throw new FabroError(
      "no_workspace",
      `The snapshots of run ${shortId(run.run_id)} were deleted with its workspace.`,
    );
  };
  if (!workspace?.hasState) return gone();
  if (snapshotId === undefined) return { unsaved: [], changedSince: [] };
  const { tree, unsaved } = await readSnapshot(workspace.history, snapshotId).catch(gone);
  // This is advice, so work that cannot be read has no changes.
  const [work] = await workOf(run, env).catch(() => []);
  const differing = new Set(work && (await changesBetween(work.repo, tree, work.tree)).map(({ path }) => path));
  const files = work ? await filesIn([work]) : [];
  return { unsaved: [...unsaved.keys()], changedSince: files.flatMap(({ path }) => (differing.has(path) ? path : [])) };
}

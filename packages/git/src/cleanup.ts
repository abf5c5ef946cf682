// Deletes a run's workspace, or only the parts of it that can be recreated.
import { existsSync } from "node:fs";
import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { removeTree } from "@fabro/system";
import { applicable } from "./apply/apply.ts";
import { dropSavesOfCommittedFiles } from "./apply/undo.ts";
import { freeCopies } from "./copies/free.ts";
import { isRepository } from "./files.ts";
import { deleteRunRefs, readRunBranch } from "./refs.ts";
import { keepRunCommits } from "./run-commits.ts";
import { isSaved, notesOnWork } from "./unsaved.ts";
import { type Work, workOf, workspaceOf } from "./work.ts";
import { removeLinkedRecords, restorePrivateDirectory } from "./workspace/restore.ts";

/**
 * Throws `work_not_saved` if deleting the run's workspace and branch would lose work, or if that cannot be ruled out.
 * Otherwise resolves with the work that was checked, to pass to `deleteWorkspace`.
 */
export async function checkWorkIsSaved(run: RunSummary, env: NodeJS.ProcessEnv): Promise<Work[]> {
  const workspace = workspaceOf(run, env);
  if (!workspace) return [];
  const { checkout, directory, branch } = workspace;
  const hasBranch = async (): Promise<boolean> =>
    isRepository(checkout.directory) && (await readRunBranch(checkout, branch)).checkpoint !== undefined;
  const id = shortId(run.run_id);
  const refuse = (cause: string, steps: readonly string[]): FabroError =>
    new FabroError("work_not_saved", [`Run ${id} ${cause}.`, ...steps, "Or discard it with --force."].join("\n"));
  const apply = `Keep it with: fabro apply ${id}`;
  const check = async (): Promise<{ works: Work[]; steps: string[] }> => {
    if (!existsSync(directory) && !workspace.hasState && !(await hasBranch())) return { works: [], steps: [] };
    const works = await workOf(run, env);
    const verdicts = await Promise.all(applicable(run, works).map((work) => isSaved(run, work)));
    const notes = (await notesOnWork(run, works)).filter(({ isUnsaved }) => isUnsaved).map(({ text }) => text);
    return { works, steps: [...(verdicts.includes(false) ? [apply] : []), ...notes] };
  };
  const { works, steps } = await check().catch((error: Error) =>
    Promise.reject(refuse(`may have work that was neither merged nor applied (${error.message})`, [apply])),
  );
  if (steps.length > 0) throw refuse("has work that was neither merged nor applied", steps);
  return works;
}

/** Deletes the workspace and the run's refs. The run's own commits in `checked` are kept in the user's repository. */
export async function deleteWorkspace(
  run: RunSummary,
  checked: readonly Work[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const workspace = workspaceOf(run, env);
  if (!workspace) return;
  if (checked[0]) await keepRunCommits(checked[0]);
  const checkpoints = workspace.hasState ? workspace.readState().checkpoints : [];
  await removeTree(workspace.root);
  if (!isRepository(workspace.checkout.directory)) return;
  await removeLinkedRecords(workspace);
  await deleteRunRefs(workspace.checkout, workspace.branch, checkpoints);
  await dropSavesOfCommittedFiles(workspace.checkout, workspace.branch);
}

/** Call only while nothing runs in the workspace. The next run that uses it makes the copies again. */
export async function freeUnchangedCopies(run: RunSummary, env: NodeJS.ProcessEnv): Promise<void> {
  const workspace = workspaceOf(run, env);
  if (!workspace || !run.git || !run.workspace_ready || !existsSync(workspace.directory)) return;
  await restorePrivateDirectory(workspace, run.git);
  await freeCopies(workspace.copyPlace());
}

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { RunSummary } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { shortId } from "@fabro/protocol/ids";
import { isRepository } from "./files.ts";
import { lastApplied, type Plan, plan } from "./plan.ts";
import { deleteRunRefs, runRef } from "./refs.ts";
import { Repo } from "./repo.ts";
import { withOwnIndex } from "./snapshot.ts";
import { NOT_SPARSE, stageAll } from "./staging.ts";
import { keepCommits } from "./submodules.ts";
import { isSaved, workOutsideDiff } from "./unsaved.ts";
import { hasChanged, type Work, workOf } from "./work.ts";
import { isolatedWorktrees, removeWorktree } from "./worktree.ts";

const checkoutOf = (run: RunSummary, { repo, prefix }: Work): Repo => repo.at(join(run.repository_root ?? "", prefix));

/** Without the submodules that the user has not checked out. */
function applicable(run: RunSummary, works: readonly Work[]): Work[] {
  return works.filter((work) => work.prefix === "" || isRepository(checkoutOf(run, work).directory));
}

/** Brings a run's work into the checkout that it started from, as uncommitted changes. On a conflict it changes nothing. */
export async function applyWork(run: RunSummary, all: readonly Work[]): Promise<string[]> {
  const works = applicable(run, all);
  const plans: Plan[] = [];
  for (const work of works)
    if ((await hasChanged(work)) || (await lastApplied(run, work))) plans.push(await plan(run, work));
  const conflicts = plans.flatMap(({ work, conflicts }) => conflicts.map((path) => work.prefix + path));
  if (conflicts.length > 0) {
    const cause = `Your checkout and the run changed the same lines or files, so nothing was applied. Conflicts: ${conflicts.join(", ")}`;
    throw new FabroError(
      "conflict",
      `${cause}\nUndo your side, or commit it and resolve by hand: git merge ${run.workspace?.branch}`,
    );
  }
  for (const work of works) if (work.prefix !== "") await keepCommits(work.repo, checkoutOf(run, work));
  for (const { work, checkout, before, after } of plans) {
    await withOwnIndex(checkout, "copy", async (env) => {
      await stageAll(checkout, env);
      await checkout.text(["read-tree", "-m", "-u", before, after], { env, config: NOT_SPARSE });
    });
    await work.repo.text(["update-ref", runRef("applied", run.workspace?.branch), work.tree]);
  }
  return plans.flatMap(({ work, changed }) => changed.map((path) => work.prefix + path));
}

/** Throws `work_not_saved` if deleting the run's worktree and branch would lose work, or if that cannot be ruled out. */
export async function checkWorkIsSaved(run: RunSummary, env: NodeJS.ProcessEnv): Promise<void> {
  const { workspace, repository_root: root } = run;
  if (!workspace || (!existsSync(workspace.directory) && !existsSync(root ?? ""))) return;
  const id = shortId(run.run_id);
  const refuse = (cause: string, steps: readonly string[]): FabroError =>
    new FabroError("work_not_saved", [`Run ${id} ${cause}.`, ...steps, "Or discard it with --force."].join("\n"));
  const apply = `Keep it with: fabro apply ${id}`;
  const stepsToSave = async (): Promise<string[]> => {
    const works = await workOf(run, env);
    const verdicts = await Promise.all(applicable(run, works).map((work) => isSaved(run, work)));
    return [...(verdicts.includes(false) ? [apply] : []), ...(await workOutsideDiff(run, works))];
  };
  const steps = await stepsToSave().catch((error: Error) =>
    Promise.reject(refuse(`may have work that was neither merged nor applied (${error.message})`, [apply])),
  );
  if (steps.length > 0) throw refuse("has work that was neither merged nor applied", steps);
}

export async function deleteWorkspace(run: RunSummary, env: NodeJS.ProcessEnv): Promise<void> {
  const { workspace, repository_root: root } = run;
  if (!workspace || root === null) return;
  const checkout = new Repo(root, env);
  for (const directory of [
    ...isolatedWorktrees(workspace.directory),
    workspace.directory,
    dirname(workspace.directory),
  ])
    await removeWorktree(checkout, directory);
  if (!existsSync(root)) return;
  // Git keeps the branch if the user has it checked out.
  await checkout.text(["branch", "-D", workspace.branch], { allow: [1, 128] });
  await deleteRunRefs(checkout, workspace.branch);
}

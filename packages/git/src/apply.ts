import { existsSync, lstatSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { RunSummary } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { shortId } from "@fabro/protocol/ids";
import { mergeTrees } from "./merge.ts";
import { Repo } from "./repo.ts";
import { stageAll, treeOf, withOwnIndex } from "./snapshot.ts";
import { filesIn, type Work, workOf } from "./work.ts";
import { removeWorktree } from "./worktree.ts";

interface Plan {
  work: Work;
  checkout: Repo;
  before: string;
  after: string;
  changed: string[];
  conflicts: string[];
}

/** The tree that was last applied. */
const appliedRef = ({ workspace }: RunSummary): string => `refs/fabro/applied/${workspace?.branch.split("/").at(-1)}`;

/** Where the worktrees of a run's isolated branches are. */
export function branchesDirectory(workspaceDirectory: string): string {
  return join(dirname(workspaceDirectory), ".branches");
}

/** What bringing one repository's work into the user's checkout would do. */
async function plan(run: RunSummary, work: Work): Promise<Plan> {
  // A submodule's clone has objects that the user's copy lacks.
  const borrowed =
    work.prefix === "" ? {} : { GIT_ALTERNATE_OBJECT_DIRECTORIES: join(await work.repo.gitDirectory(), "objects") };
  const checkout = work.repo.at(join(run.repository_root ?? "", work.prefix), borrowed);
  const before = await treeOf(checkout);
  let merge = await mergeTrees(checkout, work.base, before, work.tree);
  // The run may have gone on to change lines that an earlier apply brought over.
  const applied = "conflicts" in merge ? await work.repo.resolve(appliedRef(run)) : undefined;
  if (applied && applied !== work.tree) merge = await mergeTrees(checkout, applied, before, work.tree);
  if ("conflicts" in merge) return { work, checkout, before, after: before, changed: [], conflicts: merge.conflicts };

  const changes = await filesIn([{ ...work, repo: checkout, base: before, tree: merge.tree }]);
  // Git would overwrite an ignored file without a word.
  const isInTheWay = (path: string): boolean => {
    const stats = existsSync(join(checkout.directory, path)) && lstatSync(join(checkout.directory, path));
    return stats !== false && !(stats.isDirectory() && changes.some((other) => other.path.startsWith(`${path}/`)));
  };
  const conflicts = changes
    .filter(({ change, path }) => change === "added" && isInTheWay(path))
    .map(({ path }) => path);
  return { work, checkout, before, after: merge.tree, changed: changes.map(({ path }) => path), conflicts };
}

async function changedWork(run: RunSummary, env: NodeJS.ProcessEnv): Promise<Work[]> {
  const changed: Work[] = [];
  for (const work of await workOf(run, env))
    if ((await work.repo.changedPaths(work.base, work.tree)).length > 0) changed.push(work);
  return changed;
}

/** Brings a run's work into the checkout that it started from, as uncommitted changes. On a conflict it changes nothing. */
export async function applyWork(run: RunSummary, env: NodeJS.ProcessEnv): Promise<string[]> {
  const plans = await Promise.all((await changedWork(run, env)).map((work) => plan(run, work)));
  const conflicts = plans.flatMap(({ work, conflicts }) => conflicts.map((path) => work.prefix + path));
  if (conflicts.length > 0) {
    const cause = `Your checkout and the run changed the same lines or files, so nothing was applied. Conflicts: ${conflicts.join(", ")}`;
    throw new FabroError(
      "conflict",
      `${cause}\nUndo your side, or commit it and resolve by hand: git merge ${run.workspace?.branch}`,
    );
  }
  for (const { work, checkout, before, after } of plans) {
    await withOwnIndex(checkout, "copy", async (env) => {
      await stageAll(checkout, env);
      await checkout.text(["read-tree", "-m", "-u", before, after], { env });
    });
    await work.repo.text(["update-ref", appliedRef(run), work.tree]);
  }
  return plans.flatMap(({ work, changed }) => changed.map((path) => work.prefix + path));
}

async function isSaved(run: RunSummary, work: Work): Promise<boolean> {
  if ((await work.repo.resolve(appliedRef(run))) === work.tree) return true;
  const branch = `refs/heads/${run.workspace?.branch}`;
  if ((await work.repo.resolve(`${branch}^{tree}`)) === work.tree) {
    const holders = await work.repo.text([
      "for-each-ref",
      "--format=%(refname)",
      "--contains",
      branch,
      "refs/heads",
      "refs/remotes",
      "refs/tags",
    ]);
    if (holders.split("\n").some((ref) => ref !== "" && !ref.startsWith("refs/heads/fabro/run/"))) return true;
  }
  // Squashed, picked or copied by hand.
  const { before, after, conflicts } = await plan(run, work);
  return before === after && conflicts.length === 0;
}

/** Throws `work_not_saved` if deleting the run's worktree and branch would lose work, or if that cannot be ruled out. */
export async function checkWorkIsSaved(run: RunSummary, env: NodeJS.ProcessEnv): Promise<void> {
  const { workspace, repository_root: root } = run;
  if (!workspace || (!existsSync(workspace.directory) && !existsSync(root ?? ""))) return;
  const id = shortId(run.run_id);
  const refuse = (cause: string): FabroError =>
    new FabroError(
      "work_not_saved",
      `Run ${id} ${cause}. Keep it with: fabro apply ${id}, or discard it with --force.`,
    );
  const branches = branchesDirectory(workspace.directory);
  if (existsSync(branches) && readdirSync(branches).length > 0)
    throw refuse(`has unfinished parallel work in ${branches}`);
  const verdicts = await changedWork(run, env)
    .then((works) => Promise.all(works.map((work) => isSaved(run, work))))
    .catch((error: Error) =>
      Promise.reject(refuse(`may have work that was neither merged nor applied (${error.message})`)),
    );
  if (verdicts.includes(false)) throw refuse("has work that was neither merged nor applied");
}

export async function deleteWorkspace(run: RunSummary, env: NodeJS.ProcessEnv): Promise<void> {
  const { workspace, repository_root: root } = run;
  if (!workspace || root === null) return;
  const checkout = new Repo(root, env);
  const branches = branchesDirectory(workspace.directory);
  const isolated = existsSync(branches) ? readdirSync(branches).map((name) => join(branches, name)) : [];
  for (const directory of [...isolated, workspace.directory, dirname(workspace.directory)])
    await removeWorktree(checkout, directory);
  if (!existsSync(root)) return;
  // Git keeps the branch if the user has it checked out.
  await checkout.text(["branch", "-D", workspace.branch], { allow: [1, 128] });
  await checkout.text(["update-ref", "-d", appliedRef(run)], { allow: [1, 128] });
}

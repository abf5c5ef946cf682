import { join, relative } from "node:path";
import type { RunSummary } from "@fabro/protocol/api";
import { shortId } from "@fabro/protocol/ids";
import { excerpt } from "@fabro/protocol/text";
import { type Leftover, leftoversOf } from "./leftovers.ts";
import { lastApplied, plan } from "./plan.ts";
import { hasChanged, type Work } from "./work.ts";
import { isolatedWorktrees } from "./worktree.ts";

/** Whether the user's repository has this work: applied, merged, or put there by hand. */
export async function isSaved(run: RunSummary, work: Work): Promise<boolean> {
  if (!(await hasChanged(work)) || (await lastApplied(run, work)) === work.tree) return true;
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
  const { before, after, conflicts } = await plan(run, work);
  return before === after && conflicts.length === 0;
}

/** Whether the worktree has moved off the run's branch, and left unsaved commits on it. */
async function hasLeftBranch(run: RunSummary, work: Work): Promise<boolean> {
  const branch = `refs/heads/${run.workspace?.branch}`;
  const tree = await work.repo.resolve(`${branch}^{tree}`);
  if (tree === undefined || tree === work.tree) return false;
  const isBehind = (await work.repo.text(["rev-list", "-1", "--ignore-missing", branch, "--not", "HEAD", "--"])) !== "";
  return isBehind && !(await isSaved(run, { ...work, tree }));
}

/** The work that the run's diff does not bring to the checkout. Each sentence says where it is, and what to do. */
export async function workOutsideDiff(run: RunSummary, works: readonly Work[]): Promise<string[]> {
  const { workspace, repository_root: root } = run;
  if (!workspace || root === null) return [];
  const id = shortId(run.run_id);
  const said: string[] = [];
  const isolated = isolatedWorktrees(workspace.directory).join(", ");
  if (isolated) {
    said.push(
      `Parallel branches have work of their own in ${isolated}. Copy what you need, or if the run is unfinished let it reach their join.`,
    );
  }
  const [top] = works;
  if (top?.repo.directory !== workspace.directory) return said;
  if (await hasLeftBranch(run, top))
    said.push(`The worktree has moved off the run's commits. Take them with: git merge ${workspace.branch}`);

  const leftovers = await leftoversOf(works, root, relative(root, run.source_directory));
  const files = leftovers.filter(({ kind }) => kind === "file").map(({ path }) => path);
  if (files.length > 0) {
    said.push(
      `Files that git does not take are only in ${workspace.directory}: ${excerpt(files.join(", "), 400)}. Copy those that you need.`,
    );
  }
  const advice = ({ path, kind }: Leftover): string[] =>
    ({
      file: [],
      history: [
        `The repository ${join(workspace.directory, path)} has commits of its own. Push them, or copy its .git directory.`,
      ],
      submodule_history: [
        `The submodule ${path} has commits that your checkout lacks. Fetch them with: fabro apply ${id}`,
      ],
      submodule: [
        `The changes in ${join(workspace.directory, path)} have nowhere to go. Copy that directory, or check it out on your side (git submodule update --init), then: fabro apply ${id}`,
      ],
    })[kind];
  return [...said, ...leftovers.flatMap(advice)];
}

// When a user's change is missing from the run's files, either the run removed it on purpose, which is its work,
// or a command such as `git stash` discarded ("swept") it, which is not. When in doubt, the user keeps the change.
import { mergeTrees } from "../merge-trees.ts";
import { asLines, type Repo } from "../repo.ts";
import { changesBetween, editTree, isSame, type TreeChange } from "../trees.ts";

/** One step in the history of the run's files, between two commits or trees. */
export interface Step {
  from: string;
  to: string;
  /** Git may have discarded any change in this step. */
  mayDiscard?: boolean;
  /** Git may have deleted untracked files in this step. */
  mayClean?: boolean;
}

export interface UserChanges {
  /** Two commits or trees, which differ by the changes. */
  without: string;
  with: string;
  /** For uncommitted changes: the same pair as at the start of the run, before it merged anything. */
  given?: { without: string; with: string };
}

/** `changes.with`, minus the changes that the run's files (`tree`) lost by accident. Also returns their paths. */
export async function withoutSweptChanges(
  repo: Repo,
  changes: UserChanges,
  tree: string,
  steps: readonly Step[],
): Promise<{ tree: string; swept: string[] }> {
  const [all, runs] = await Promise.all([
    changesBetween(repo, changes.without, changes.with),
    changesBetween(repo, changes.with, tree),
  ]);
  const now = new Map(runs.map(({ path, after }) => [path, after]));
  let swept = all.filter(({ path }) => now.has(path));
  if (swept.length > 0) {
    const deliberate = await changedOnPurpose(repo, changes, swept, steps);
    swept = swept.filter(({ path }) => !deliberate.has(path));
  }
  if (swept.some(({ path, before }) => !isSame(now.get(path), before))) {
    // A file still has the change if applying the change again does nothing.
    const again = await mergeTrees(repo, changes.without, tree, changes.with);
    const lacking = new Set([...again.conflicts, ...(await repo.changedPaths(tree, again.tree))]);
    swept = swept.filter(({ path, before }) => lacking.has(path) || isSame(now.get(path), before));
  }
  return {
    tree: await editTree(repo, changes.with, new Map(swept.map(({ path, before }) => [path, before]))),
    swept: swept.map(({ path }) => path),
  };
}

/** The files that the run had in the user's version, and then changed only in steps that discard nothing. */
async function changedOnPurpose(
  repo: Repo,
  { given, ...changes }: UserChanges,
  open: readonly TreeChange[],
  steps: readonly Step[],
): Promise<Set<string>> {
  const paths = open.map(({ path }) => path).filter((path) => !path.includes("\n"));
  const usersSides = [changes.with, given?.with ?? changes.with];
  const otherSides = given ? [changes.without, given.without] : [];
  const blobAt = await blobsOf(
    repo,
    [...usersSides, ...otherSides, ...steps.flatMap(({ from, to }) => [from, to])],
    paths,
  );
  const isAmong = (commit: string, sides: readonly string[], path: string): boolean =>
    sides.some((side) => blobAt(side, path) === blobAt(commit, path));
  const touches = ({ from, to }: Step, path: string): boolean => blobAt(from, path) !== blobAt(to, path);
  // A return to exactly the committed bytes suggests `git checkout main -- FILE` or `git restore`.
  const restores = (step: Step, path: string): boolean =>
    touches(step, path) && blobAt(step.to, path) !== undefined && isAmong(step.to, otherSides, path);
  const cleaning = new Set(steps.filter((step) => step.mayClean || paths.some((path) => restores(step, path))));
  const isAccident = (step: Step, path: string): boolean =>
    step.mayDiscard || restores(step, path) || (cleaning.has(step) && blobAt(step.to, path) === undefined);
  return new Set(
    paths.filter(
      (path) =>
        steps.some(({ from }) => isAmong(from, usersSides, path)) &&
        !steps.some((step) => touches(step, path) && isAccident(step, path)),
    ),
  );
}

async function blobsOf(
  repo: Repo,
  commits: readonly string[],
  paths: readonly string[],
): Promise<(commit: string, path: string) => string | undefined> {
  const names = [...new Set(commits)].flatMap((commit) => paths.map((path) => `${commit}:${path}`));
  const answers = await repo.lines(["cat-file", "--batch-check=%(objectname)"], { input: asLines(names) });
  const blobs = new Map(names.map((name, at) => [name, answers[at]?.endsWith(" missing") ? undefined : answers[at]]));
  return (commit, path) => blobs.get(`${commit}:${path}`);
}

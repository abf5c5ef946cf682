// What a run's files are compared with, so that the difference is the run's own work: neither the user's uncommitted
// files, which a `git checkout` or `git reset` takes out of the workspace, nor commits merged from the user's branches.
import { mergeTrees } from "./merge-trees.ts";
import { asLines, type Repo } from "./repo.ts";
import { changesBetween, type Edits, editTree, isSame, type TreeChange } from "./trees.ts";
import type { WorkspaceState } from "./workspace/workspace.ts";

type History = Pick<WorkspaceState, "base" | "userCommits" | "runCommits">;

const MAX_REWRITTEN = 5;

export interface WorkBase {
  /** A tree or a commit. */
  base: string;
  /** The commits of others that the run built on, besides the one it started from. */
  taken: string[];
}

/** The commits that the run made, up to `tips`. */
export async function runCommitsOf(repo: Repo, history: History, tips: readonly string[]): Promise<string[]> {
  const fresh = await repo.commits(tips, [history.base, ...history.userCommits]);
  return [...new Set([...history.runCommits, ...fresh])];
}

/** `heads` are the commits that the run's files `tree` build on. */
export async function workBaseOf(
  repo: Repo,
  history: History,
  heads: readonly string[],
  tree: string,
): Promise<WorkBase> {
  const { base } = history;
  if (heads.every((head) => head === base)) return { base, taken: [] };
  const [runCommits, lines] = await Promise.all([
    runCommitsOf(repo, history, heads),
    repo.commits(heads, [base], ["--parents"]),
  ]);
  const isOwn = new Set(runCommits);
  const parentsOf = new Map(lines.map((line) => line.split(" ")).map(([commit, ...parents]) => [commit, parents]));
  const own: string[] = [];
  const others: string[] = [];
  // A Set also visits what is added to it during the loop.
  const reached = new Set(heads);
  for (const commit of reached) {
    const parents = isOwn.has(commit) ? parentsOf.get(commit) : undefined;
    (parents ? own : others).push(commit);
    for (const parent of parents ?? []) reached.add(parent);
  }
  if (others.length === 1 && others[0] === base) return { base, taken: [] };

  const taken = (others.length > 0 ? await repo.lines(["merge-base", "--independent", ...others]) : []).filter(
    (commit) => commit !== base,
  );
  let merged = taken[0] ?? (others.includes(base) ? base : await repo.commit(await repo.emptyTree(), [], "nothing"));
  for (const commit of taken.slice(1)) merged = await mergeCommits(repo, merged, commit);
  if (await repo.isAncestor(base, merged)) return { base: merged, taken };
  if (others.includes(base)) return { base: await mergeCommits(repo, merged, base), taken };
  // The run may have rewritten the user's last commits too, so a file may come from any of those.
  let chosen = merged;
  for (const given of await repo.commits([base], [merged], ["--first-parent", "--reverse", `-${MAX_REWRITTEN}`]))
    chosen = await chooseByFile(repo, chosen, await mergeCommits(repo, merged, given), tree, own);
  return { base: chosen, taken };
}

async function mergeCommits(repo: Repo, ours: string, theirs: string): Promise<string> {
  const common = (await repo.text(["merge-base", ours, theirs], { allow: [1] })) || (await repo.emptyTree());
  if (common === ours) return theirs;
  return repo.commit((await mergeTrees(repo, common, ours, theirs)).tree, [ours, theirs], "merge");
}

/**
 * For a run whose history does not hold what the user gave it. A rebase or a soft reset keeps the user's changes in the
 * files, and a checkout takes them out. So each file is compared with the version that the run evidently worked from.
 */
export async function chooseByFile(
  repo: Repo,
  withoutUsers: string,
  withUsers: string,
  tree: string,
  runCommits: readonly string[],
): Promise<string> {
  const usersChanges = await changesBetween(repo, withoutUsers, withUsers);
  if (usersChanges.length === 0) return withUsers;
  const differing = new Map((await changesBetween(repo, withUsers, tree)).map(({ path, after }) => [path, after]));
  const open = usersChanges.filter(({ path }) => differing.has(path));
  if (open.length === 0) return withUsers;

  const [committed, fromWith, fromWithout] = await Promise.all([
    committedByRun(repo, open, runCommits),
    linesChanged(repo, withUsers, tree),
    linesChanged(repo, withoutUsers, tree),
  ]);
  const edits: Edits = new Map();
  for (const { path, before } of open) {
    const now = differing.get(path);
    const isCloserToUsers = now && !isSame(now, before) && (fromWith.get(path) ?? 0) < (fromWithout.get(path) ?? 0);
    if (!committed.has(path) && !isCloserToUsers) edits.set(path, before);
  }
  return editTree(repo, withUsers, edits);
}

/** The paths at which a commit of the run has the user's version. The run has had it, so what it did next was deliberate. */
async function committedByRun(
  repo: Repo,
  changes: readonly TreeChange[],
  commits: readonly string[],
): Promise<Set<string>> {
  const questions = changes
    .filter(({ path, after }) => after && !path.includes("\n"))
    .flatMap((change) => commits.map((commit) => ({ ...change, name: `${commit}:${change.path}` })));
  const input = asLines(questions.map(({ name }) => name));
  const answers = await repo.lines(["cat-file", "--batch-check=%(objectname)"], { input });
  return new Set(questions.filter(({ after }, at) => answers[at] === after?.sha).map(({ path }) => path));
}

/** A binary file counts as wholly changed. */
async function linesChanged(repo: Repo, from: string, to: string): Promise<Map<string, number>> {
  const lines = await repo.list(["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]);
  return new Map(
    lines.map((line) => {
      const [, added, deleted, path = ""] = /^(\S+)\t(\S+)\t(.*)$/s.exec(line) ?? [];
      return [path, added === "-" ? Number.POSITIVE_INFINITY : Number(added) + Number(deleted)];
    }),
  );
}

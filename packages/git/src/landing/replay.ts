import { mergeTrees } from "../merge-trees.ts";
import type { Repo } from "../repo.ts";
import type { Work } from "../work.ts";

const MAX_COMMITS = 100;

export interface Replayed {
  tree: string;
  message: string;
  /** The author's, as git writes it. */
  date: string;
}

/** The commits that the agent made itself after `since`, oldest first. Checkpoints and merges are not among them. */
async function agentsCommits(repo: Repo, { workspace, run }: Work, since: string | undefined): Promise<string[]> {
  if (!workspace || !run?.head) return [];
  const { base, userCommits } = workspace.readState();
  // A commit that amends or squashes the base holds the user's uncommitted files.
  if (!(await repo.isAncestor(base, run.head))) return [];
  const flags = [
    "--reverse",
    "--topo-order",
    "--no-merges",
    "--invert-grep",
    "--basic-regexp",
    "--grep=^fabro([0-9A-Z]*): ",
  ];
  const commits = await repo.commits(
    [run.head],
    [base, ...userCommits, ...run.fetched, ...(since ? [since] : [])],
    flags,
  );
  return commits.length > MAX_COMMITS ? [] : commits;
}

/**
 * The agent's commits, one by one on top of `tip`, for as long as they apply. One that builds on a checkpoint takes
 * that checkpoint's changes with it. `others` are the messages of those that are left for the last commit.
 */
export async function replay(
  repo: Repo,
  work: Work,
  { tip, since }: { tip: string | undefined; since: string | undefined },
): Promise<{ replayed: Replayed[]; others: string[] }> {
  const [replayed, others]: [Replayed[], string[]] = [[], []];
  let tree = tip && (await repo.treeOf(tip));
  let last = since ?? work.workspace?.readState().base;
  for (const commit of await agentsCommits(repo, work, since)) {
    const [, date = "", ...lines] = (
      await repo.text(["rev-list", "-1", "--date=raw", "--format=%ad%n%B", commit, "--"])
    ).split("\n");
    const message = lines.join("\n").trim();
    let merge = tree === undefined ? undefined : await mergeTrees(repo, `${commit}^`, tree, commit);
    if (tree && last && merge?.conflicts.length) merge = await mergeTrees(repo, last, tree, commit);
    if (!merge || merge.conflicts.length > 0) {
      others.push(message);
      tree = undefined;
      continue;
    }
    if (merge.tree !== tree) replayed.push({ tree: merge.tree, message, date });
    [tree, last] = [merge.tree, commit];
  }
  return { replayed, others };
}

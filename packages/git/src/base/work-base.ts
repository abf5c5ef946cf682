// Finds the base to diff a run's files against, so that the diff is only the run's own work. It must exclude the user's
// uncommitted files, which `git checkout` or `git reset` can remove, and commits merged from the user's branches.
import { UNCOMMITTED_BASE } from "../checkout.ts";
import { mergeTrees } from "../merge-trees.ts";
import type { Repo } from "../repo.ts";
import type { WorkspaceState } from "../workspace/workspace.ts";
import type { FileSource } from "./head-moves.ts";
import { type Step, withoutSweptChanges } from "./user-changes.ts";

type History = Pick<WorkspaceState, "base" | "userCommits" | "runCommits" | "workBases">;

export interface WorkBase {
  /** A commit. If it includes the user's uncommitted files, its parent is the same without them. */
  base: string;
  /** Other people's commits that the run built on, besides the one it started from. */
  taken: string[];
  /** The files whose uncommitted changes the run no longer has. */
  swept: string[];
}

/** The commits that the run made, up to `tips`. */
export async function runCommitsOf(repo: Repo, history: History, tips: readonly string[]): Promise<string[]> {
  const fresh = await repo.commits(tips, [history.base, ...history.userCommits]);
  return [...new Set([...history.runCommits, ...fresh])];
}

/** A base without its uncommitted files. */
export async function committedPartOf(repo: Repo, base: string): Promise<string> {
  const flags = ["--no-walk", "--format=%P", `--grep=: ${UNCOMMITTED_BASE}$`];
  const [isUncommitted, parent] = await repo.lines(["rev-list", ...flags, base, "--"]);
  return isUncommitted ? (parent ?? emptyCommit(repo)) : base;
}

export function commitBase(repo: Repo, tree: string, committed: string): Promise<string> {
  return repo.commit(tree, [committed], `fabro: ${UNCOMMITTED_BASE}`);
}

async function emptyCommit(repo: Repo): Promise<string> {
  return repo.commit(await repo.emptyTree(), [], "nothing");
}

/** Walks back from `tree` through the run's own commits, stopping at others' commits and at checkpoints with a base. */
async function trace(
  repo: Repo,
  history: History,
  heads: readonly string[],
  tree: string,
  sources: ReadonlyMap<string, FileSource>,
): Promise<{ steps: Step[]; roots: string[]; known: string[] }> {
  const tips = [...heads, ...[...sources.values()].map(({ from }) => from)];
  const [runCommits, lines] = await Promise.all([
    runCommitsOf(repo, history, tips),
    repo.commits(tips, [history.base], ["--parents"]),
  ]);
  const isOwn = new Set(runCommits);
  const parentsOf = new Map(lines.map((line) => line.split(" ")).map(([commit, ...parents]) => [commit, parents]));
  const found = { steps: [] as Step[], roots: [] as string[], known: [] as string[] };
  // A Set also visits what is added to it during the loop.
  const reached = new Set([tree]);
  for (const to of reached) {
    const parents = to === tree ? heads : isOwn.has(to) ? parentsOf.get(to) : undefined;
    const known = parents && history.workBases[to];
    if (known) {
      found.steps.push({ from: known.base, to });
      found.roots.push(known.base);
      found.known.push(...known.taken);
      continue;
    }
    if (!parents) found.roots.push(to);
    const source = parents && sources.get(to);
    for (const step of source ? [source] : (parents ?? []).map((from) => ({ from }))) {
      found.steps.push({ ...step, to });
      reached.add(step.from);
    }
  }
  return found;
}

/** `heads` are the parents of the run's files (`tree`), unless `sources` says that the files came from elsewhere. */
export async function workBaseOf(
  repo: Repo,
  history: History,
  heads: readonly string[],
  tree: string,
  sources: ReadonlyMap<string, FileSource> = new Map(),
): Promise<WorkBase> {
  const { base } = history;
  const [{ steps, roots, known }, given] = await Promise.all([
    trace(repo, history, heads, tree, sources),
    committedPartOf(repo, base),
  ]);
  const recorded = new Set(Object.values(history.workBases).map(({ base }) => base));
  const taken = [
    ...new Set([...known, ...roots.filter((root) => root !== base && root !== given && !recorded.has(root))]),
  ];
  const parts = await Promise.all(
    [...new Set(roots)].map((root) => (root === base ? given : committedPartOf(repo, root))),
  );

  let committed = parts[0] ?? (await emptyCommit(repo));
  for (const part of parts.slice(1)) committed = await mergeCommits(repo, committed, part);
  if (committed !== given && !(await repo.isAncestor(given, committed))) {
    // A rebase keeps the user's commits in the files, and a checkout of another branch takes them out.
    const changes = { without: committed, with: await mergeCommits(repo, committed, given) };
    committed = await repo.commit((await withoutSweptChanges(repo, changes, tree, steps)).tree, [committed], "rebased");
  }
  if (given === base) return { base: committed, taken, swept: [] };

  const whole = committed === given ? base : (await mergeTrees(repo, given, committed, base)).tree;
  const changes = { without: committed, with: whole, given: { without: given, with: base } };
  const { tree: kept, swept } = await withoutSweptChanges(repo, changes, tree, steps);
  return { base: whole === base && swept.length === 0 ? base : await commitBase(repo, kept, committed), taken, swept };
}

async function mergeCommits(repo: Repo, ours: string, theirs: string): Promise<string> {
  const common = (await repo.mergeBase(ours, theirs)) ?? (await repo.emptyTree());
  if (common === ours || common === theirs) return common === ours ? theirs : ours;
  return repo.commit((await mergeTrees(repo, common, ours, theirs)).tree, [ours, theirs], "merge");
}

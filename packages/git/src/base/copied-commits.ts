// A squash merge or a cherry-pick brings the user's commits into the run's files, and leaves no parent to show it.
import { mergeTrees } from "../merge-trees.ts";
import type { Repo } from "../repo.ts";
import { changesBetween, editTree } from "../trees.ts";
import { wholeAmong } from "../workspace/objects.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { commitBase, committedPartOf } from "./work-base.ts";

const MAX_COMMITS_SEARCHED = 10;

/**
 * `base`, plus the changes that the run's files (`tree`) copied from the history of the user's HEAD. Leaving those out
 * of the run's work loses nothing: the user has them, or has since changed them on purpose.
 */
export async function withCopiedCommits(
  workspace: Workspace,
  { base, tree, head }: { base: string; tree: string; head: string },
  seen: readonly string[],
): Promise<string> {
  const { history: repo, checkout } = workspace;
  const { base: given, checkpoints } = workspace.readState();
  const newOnHead = new Set(await checkout.commits(["HEAD"], [given]));
  const copiable = await wholeAmong(
    repo,
    seen.filter((commit) => newOnHead.has(commit)),
    [given],
  );
  if (copiable.length === 0) return base;
  const limit = `--max-count=${MAX_COMMITS_SEARCHED}`;
  const [start, earlier] = await Promise.all([
    committedPartOf(repo, base),
    repo.commits([head], [given, ...seen], [limit]),
  ]);
  // What the run wrote first is its own, though the user then took it.
  const applied = workspace.readApplied();
  const own = new Set(applied ? await repo.changedPaths(applied.base, applied.tree) : []);
  let [committed, whole] = [start, base];
  const newer = await repo.commits(copiable, [start], ["--topo-order"]);
  // A squash takes a whole branch, and a cherry-pick one commit.
  const spans = [
    ...newer
      .filter((commit) => copiable.includes(commit))
      .slice(0, MAX_COMMITS_SEARCHED)
      .map((commit) => ({ commit, since: start })),
    ...newer
      .slice(0, MAX_COMMITS_SEARCHED)
      .toReversed()
      .map((commit) => ({ commit, since: `${commit}^` })),
  ];
  for (const { commit, since } of spans) {
    const before = await repo.text(["merge-base", since, commit], { allow: [1, 128] });
    if (!before || (await hasAncestorAmong(repo, commit, checkpoints, given))) continue;
    const paths = (await copiedPaths(repo, before, commit, tree, earlier)).filter((path) => !own.has(path));
    if (paths.length === 0) continue;
    const changes = (await changesBetween(repo, before, commit)).filter(({ path }) => paths.includes(path));
    const copied = await editTree(repo, before, new Map(changes.map(({ path, after }) => [path, after])));
    committed = (await mergeTrees(repo, before, committed, copied)).tree;
    whole = (await mergeTrees(repo, before, whole, copied)).tree;
  }
  return whole === base ? base : commitBase(repo, whole, await repo.commit(committed, [start], "copied"));
}

async function hasAncestorAmong(repo: Repo, commit: string, among: readonly string[], since: string): Promise<boolean> {
  return (await repo.commits([commit], [since])).some((ancestor) => among.includes(ancestor));
}

/** The files whose change from `before` to `after` is in `tree`, or was in an `earlier` commit and then built on. */
async function copiedPaths(
  repo: Repo,
  before: string,
  after: string,
  tree: string,
  earlier: readonly string[],
): Promise<string[]> {
  const changed = await repo.changedPaths(before, after);
  const compare = async (files: string): Promise<{ has: string[]; conflicts: string[] }> => {
    const { tree: again, conflicts } = await mergeTrees(repo, before, files, after);
    const lacking = new Set([...conflicts, ...(await repo.changedPaths(files, again))]);
    return { has: changed.filter((path) => !lacking.has(path)), conflicts };
  };
  const { has, conflicts } = await compare(tree);
  for (const commit of conflicts.length > 0 ? earlier : [])
    has.push(...(await compare(commit)).has.filter((path) => conflicts.includes(path)));
  return has;
}

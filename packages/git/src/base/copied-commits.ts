// A squash merge or a cherry-pick brings the user's commits into the run's files, and leaves no parent to show it.
import { mergeTrees } from "../merge-trees.ts";
import type { Repo } from "../repo.ts";
import { changesBetween, type Edits, editTree } from "../trees.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { commitBase, committedPartOf } from "./work-base.ts";

const MAX_COMMITS_SEARCHED = 10;

/** A change that the run may have copied, and the first tip of the user's that showed it to the run. */
interface Span {
  from: string;
  to: string;
  tip: string;
}

/**
 * `base`, plus the changes that the run's files (`tree`) copied from the history of the user's HEAD. Leaving those out
 * of the run's work loses nothing: the user has them, or has changed them since the run saw them.
 */
export async function withCopiedCommits(
  workspace: Workspace,
  { base, tree, head }: { base: string; tree: string; head: string },
): Promise<string> {
  const { history: repo, checkout } = workspace;
  const { base: given, seenAfter = {}, userCommits } = workspace.readState();
  const seen = Object.keys(seenAfter);
  if (seen.length === 0) return base;
  const newOnHead = new Set(await checkout.commits(["HEAD"], [given]));
  const tips = seen.filter((commit) => newOnHead.has(commit));
  if (tips.length === 0) return base;
  const start = await committedPartOf(repo, base);
  let [committed, whole] = [start, base];
  for (const span of await spansOf(repo, tips, start)) {
    const earlier = seenAfter[span.tip] ?? given;
    const later = await repo.commits([head], [earlier, ...userCommits], [`--max-count=${MAX_COMMITS_SEARCHED}`]);
    const edits = await copiedEdits(repo, span, earlier, [tree, ...later]);
    if (edits.size === 0) continue;
    const copied = await editTree(repo, span.from, edits);
    const [inCommitted, inWhole] = [
      await mergeTrees(repo, span.from, committed, copied),
      await mergeTrees(repo, span.from, whole, copied),
    ];
    // The user has committed something else over an uncommitted edit.
    const outdated = inWhole.conflicts.filter((path) => edits.has(path) && !inCommitted.conflicts.includes(path));
    committed = inCommitted.tree;
    whole = await editTree(repo, inWhole.tree, new Map(outdated.map((path) => [path, edits.get(path)])));
  }
  return whole === base ? base : commitBase(repo, whole, await repo.commit(committed, [start], "copied"));
}

/** A squash takes a whole branch, so those come first, the newest first. A cherry-pick takes one commit. */
async function spansOf(repo: Repo, tips: readonly string[], start: string): Promise<Span[]> {
  const [branches, commits]: [Span[], Span[]] = [[], []];
  for (const tip of tips.slice(-MAX_COMMITS_SEARCHED)) {
    const from = await repo.text(["merge-base", start, tip], { allow: [1] });
    if (!from || from === tip) continue;
    const older = branches.map((span) => span.tip);
    const lines = await repo.commits([tip], [start, ...older], ["--parents", "--no-merges", "--reverse"]);
    branches.unshift({ from, to: tip, tip });
    for (const [to = "", parent] of lines.map((line) => line.split(" ")))
      if (parent && (parent !== from || to !== tip)) commits.push({ from: parent, to, tip });
  }
  return [...branches, ...commits.slice(-MAX_COMMITS_SEARCHED)];
}

/** The span's changes that its tip still has, and that one of `later` has while `earlier` did not. */
async function copiedEdits(
  repo: Repo,
  { from, to, tip }: Span,
  earlier: string,
  later: readonly string[],
): Promise<Edits> {
  const lackingIn = async (files: string): Promise<Set<string>> => {
    const { tree, conflicts } = await mergeTrees(repo, from, files, to);
    return new Set([...conflicts, ...(await repo.changedPaths(files, tree))]);
  };
  const touched = new Set((await Promise.all(later.map((files) => repo.changedPaths(earlier, files)))).flat());
  let open = (await changesBetween(repo, from, to)).filter(({ path }) => touched.has(path));
  if (open.length === 0) return new Map();
  const [wasLacking, reverted] = [await lackingIn(earlier), await lackingIn(tip)];
  open = open.filter(({ path }) => wasLacking.has(path) && !reverted.has(path));
  const edits: Edits = new Map();
  for (const files of later) {
    if (edits.size === open.length) break;
    const lacking = await lackingIn(files);
    for (const { path, after } of open) if (!lacking.has(path)) edits.set(path, after);
  }
  return edits;
}

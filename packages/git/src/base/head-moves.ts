// A commit's parents do not always say where its files came from: an amend or a soft reset moves HEAD and leaves the
// files as they are. The reflog of the run's HEAD tells those apart from a checkout.
import type { Repo } from "../repo.ts";

export interface HeadMove {
  from: string;
  to: string;
  /** Git's message, such as `commit (amend): Fix it`. */
  reason: string;
}

export interface FileSource {
  from: string;
  /** Git may have discarded changes in this step, as `git stash` and `git clean` do after a reset. */
  mayDiscard: boolean;
}

const MAX_MOVES = 200;
const COMMIT = /^commit(?: \((?:amend|initial)\))?:/;
const MAKES_A_COMMIT =
  /^(?:commit|cherry-pick|revert|am)\b|^[^:]*\((?:pick|reword|edit|squash|fixup|continue)\):|: Merge made by /;
const isNoCommit = (sha: string): boolean => /^0+$/.test(sha);

export function parseReflog(text: string): HeadMove[] {
  return [...text.matchAll(/^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*\t?(.*)$/gm)]
    .slice(-MAX_MOVES)
    .map(([, from = "", to = "", reason = ""]) => ({ from, to, reason }));
}

/** The commits created in these moves. They count as the run's even if it pushed them and fetched them back. */
export function commitsMadeIn(moves: readonly HeadMove[]): string[] {
  return moves.flatMap(({ to, reason }) => (MAKES_A_COMMIT.test(reason) && !/: fast-forward$/i.test(reason) ? to : []));
}

/** Checkpoints and the current files are not in the reflog, so this adds a commit move for each. */
function withGapsFilled(moves: readonly HeadMove[], head: string, tree: string): HeadMove[] {
  const filled: HeadMove[] = [];
  for (const move of [...moves, { from: head, to: tree, reason: "commit:" }]) {
    const last = filled.at(-1)?.to;
    if (last && last !== move.from && !isNoCommit(move.from))
      filled.push({ from: last, to: move.from, reason: "commit:" });
    if (move.from !== move.to) filled.push(move);
  }
  return filled;
}

/** Maps each commit, and `tree` for the current files, to where its files came from, if not from its parents. */
export async function fileSourcesOf(
  repo: Repo,
  moves: readonly HeadMove[],
  { head, tree, lastCheckpoint }: { head: string; tree: string; lastCheckpoint: string },
): Promise<Map<string, FileSource>> {
  const sources = new Map<string, FileSource>();
  const all = withGapsFilled(moves, head, tree);
  /** The commit whose files are in the working tree, while HEAD is elsewhere. */
  let carried: string | undefined;
  for (const [at, { from, to, reason }] of all.entries()) {
    const isFreshStart = isNoCommit(from) && COMMIT.test(reason);
    if (isFreshStart || reason.startsWith("reset:")) {
      const origin = carried ?? (isFreshStart ? (all[at - 1]?.to ?? lastCheckpoint) : from);
      const files = filesAfter(all.slice(at));
      const target = isFreshStart ? await repo.emptyTree() : to;
      carried = files && (await keepsFilesOf(repo, files, origin, target)) ? origin : undefined;
      if (!isFreshStart) continue;
    }
    if (carried && COMMIT.test(reason)) sources.set(to, { from: carried, mayDiscard: true });
    else if (reason.startsWith("commit (amend)")) sources.set(to, { from, mayDiscard: false });
    else if (reason.startsWith("revert:")) sources.set(to, { from, mayDiscard: true });
    carried = undefined;
  }
  return sources;
}

/** The last commit of the working tree's files before git next replaces them, if there is one. */
function filesAfter(moves: readonly HeadMove[]): string | undefined {
  let files: string | undefined;
  for (const { to, reason } of moves) {
    if (COMMIT.test(reason)) files = to;
    else if (files || !reason.startsWith("reset:")) break;
  }
  return files;
}

/** Guesses whether a reset was soft, which the reflog omits: are most `files` nearer to `origin` than to `target`? */
export async function keepsFilesOf(repo: Repo, files: string, origin: string, target: string): Promise<boolean> {
  const distances = Promise.all([
    repo.changedPaths(origin, target),
    linesChanged(repo, origin, files),
    linesChanged(repo, target, files),
  ]);
  // The run may have pruned a commit that its reflog names.
  const [paths, fromOrigin, fromTarget] = (await distances.catch(() => undefined)) ?? [[]];
  const votes = paths.map((path) => Math.sign((fromTarget?.get(path) ?? 0) - (fromOrigin?.get(path) ?? 0)));
  return votes.includes(1) && votes.reduce((sum, vote) => sum + vote, 0) >= 0;
}

/** A file that is binary, or empty, counts as one line. */
async function linesChanged(repo: Repo, from: string, to: string): Promise<Map<string, number>> {
  const lines = await repo.list(["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]);
  return new Map(
    lines.map((line) => {
      const [, added, deleted, path = ""] = /^(\S+)\t(\S+)\t(.*)$/s.exec(line) ?? [];
      return [path, Number(added) + Number(deleted) || 1];
    }),
  );
}

// A merge that goes on past its conflicts, and leaves them in the files as `git merge` does.
import { type Conflict, excerpt, FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { mergeText, mergeTrees } from "./merge-trees.ts";
import type { Repo } from "./repo.ts";
import { changesBetween, type Edits, type Entry, editTree, isRegular } from "./trees.ts";

/** What the markers call each side. */
export type Labels = [ours: string, theirs: string];
/** How an update's conflict markers label the run's version. */
export const RUNS_SIDE = "the run's";

async function withMarkers(
  repo: Repo,
  [base, ours, theirs]: [Entry | undefined, Entry, Entry],
  labels: Labels,
): Promise<Entry | undefined> {
  const read = (entry: Entry | undefined): Promise<Buffer> | Buffer =>
    isRegular(entry) ? repo.bytes(["cat-file", "blob", entry.sha]) : Buffer.alloc(0);
  const sides = { ours: await read(ours), base: await read(base), theirs: await read(theirs) };
  const flags = [labels[0], "base", labels[1]].flatMap((label) => ["-L", label]);
  const input = await mergeText(repo, sides, flags, true);
  const mode = ours.mode === base?.mode ? theirs.mode : ours.mode;
  return input && { mode, sha: await repo.text(["hash-object", "-w", "--stdin", "--no-filters"], { input }) };
}

/** A file that one side deleted keeps the other side's change. Where markers cannot be used, our side stays. */
export async function mergeWithMarkers(
  repo: Repo,
  { base, ours, theirs }: Record<"base" | "ours" | "theirs", string>,
  labels: Labels,
): Promise<{ tree: string; conflicts: Conflict[] }> {
  const merge = await mergeTrees(repo, base, ours, theirs);
  if (merge.conflicts.length === 0) return { tree: merge.tree, conflicts: [] };
  const [ourChanges, theirChanges] = await Promise.all(
    [ours, theirs].map(
      async (side) => new Map((await changesBetween(repo, base, side, true)).map((change) => [change.from, change])),
    ),
  );
  const edits: Edits = new Map();
  const conflicts: Conflict[] = [];
  for (const path of merge.conflicts) {
    const [mine, other] = [ourChanges?.get(path), theirChanges?.get(path)];
    if (mine && other?.after && !mine.after) {
      edits.set(other.path, other.after);
      conflicts.push({ path: other.path, kind: "deleted" });
    } else if (mine && other && !other.after) conflicts.push({ path: mine.path, kind: "deleted" });
    else {
      const marked =
        mine && isRegular(mine.after) && isRegular(other?.after) && [path, mine.path].includes(other.path)
          ? await withMarkers(repo, [mine.before, mine.after, other.after], labels)
          : undefined;
      if (mine && marked) edits.set(mine.path, marked);
      conflicts.push({ path: mine?.path ?? path, kind: marked ? "lines" : "whole_file" });
    }
  }
  return { tree: await editTree(repo, merge.tree, edits), conflicts };
}

/** The files in which `tree` has gained a conflict marker whose label starts with `label`. */
export async function filesWithMarkers(repo: Repo, base: string, tree: string, label = ""): Promise<string[]> {
  const marker = `<<<<<<< ${label}`;
  const touched = await repo.list([
    "diff-tree",
    "-r",
    "-z",
    "--name-only",
    "--diff-filter=d",
    `-G^${marker}`,
    base,
    tree,
  ]);
  const marked: string[] = [];
  // -G also finds a marker that was removed.
  for (const path of touched)
    if (`\n${await repo.text(["cat-file", "blob", `${tree}:${path}`])}`.includes(`\n${marker}`)) marked.push(path);
  return marked;
}

/** Throws if the agent has not resolved the conflicts of an update, in the files that `isWanted` picks. */
export async function checkNoMarkersLeft(
  { run_id }: RunSummary,
  { repo, base, tree }: { repo: Repo; base: string; tree: string },
  isWanted: (path: string) => boolean = () => true,
): Promise<void> {
  // Other markers may be meant, as in a test of a merge tool.
  const marked = (await filesWithMarkers(repo, base, tree, RUNS_SIDE)).filter(isWanted);
  if (marked.length > 0)
    throw new FabroError(
      "conflict",
      `The run has left conflict markers in ${excerpt(marked.join(", "), 300)}. Have the agent resolve them: fabro update ${shortId(run_id)}`,
    );
}

// A three-way merge of trees that touches no file and no index. `git merge-tree` does this only from git 2.38.
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { withParents, withScratch } from "./files.ts";
import type { Repo } from "./repo.ts";
import type { Edits, Entry, TreeChange } from "./trees.ts";
import { changesBetween, editTree, GITLINK, isRegular, isSame } from "./trees.ts";

export interface Merge {
  /** Each conflict is resolved to our side. */
  tree: string;
  conflicts: string[];
}

/** What one of their changes does to our tree. */
interface Step {
  remove?: string;
  put?: { path: string; entry: Entry };
}

export async function mergeTrees(repo: Repo, base: string, ours: string, theirs: string): Promise<Merge> {
  const [ourChanges, theirChanges] = await Promise.all([
    changesBetween(repo, base, ours, true),
    changesBetween(repo, base, theirs, true),
  ]);
  const byOldPath = new Map(ourChanges.filter(({ before }) => before).map((change) => [change.from, change]));
  const ourFiles = new Map(ourChanges.flatMap(({ path, after }) => (after ? [[path, after] as const] : [])));

  const conflicts: string[] = [];
  const steps: Step[] = [];
  for (const change of theirChanges) {
    const step = await stepFor(repo, change, byOldPath.get(change.from), ourFiles);
    if (step) steps.push(step);
    // A submodule's files are merged on their own, so our link to its commit can stand.
    else if (change.before?.mode !== GITLINK) conflicts.push(change.before ? change.from : change.path);
  }

  // Their tree has no file where it has a directory, so only what we changed can be in the way of theirs.
  const removed = new Set(steps.map(({ remove }) => remove));
  const kept = new Set([...ourFiles.keys()].filter((path) => !removed.has(path)));
  const below = new Map(
    [...kept].flatMap((path) =>
      withParents(path)
        .slice(0, -1)
        .map((parent) => [parent, path]),
    ),
  );
  const edits: Edits = new Map();
  for (const { remove, put } of steps) {
    const obstacle =
      put &&
      (below.get(put.path) ??
        withParents(put.path)
          .slice(0, -1)
          .find((path) => kept.has(path)));
    if (obstacle) conflicts.push(obstacle);
    else {
      if (remove !== undefined && !edits.has(remove)) edits.set(remove, undefined);
      if (put) edits.set(put.path, put.entry);
    }
  }
  return { tree: await editTree(repo, ours, edits), conflicts: [...new Set(conflicts)] };
}

/** `mine` is our change to the same file of the base. Undefined means a conflict. */
async function stepFor(
  repo: Repo,
  { from, path, before, after }: TreeChange,
  mine: TreeChange | undefined,
  ourFiles: ReadonlyMap<string, Entry>,
): Promise<Step | undefined> {
  if (!after) {
    if (!mine) return { remove: from };
    return mine.after ? undefined : {};
  }
  if (!before) {
    if (!ourFiles.has(path)) return { put: { path, entry: after } };
    return isSame(ourFiles.get(path), after) ? {} : undefined;
  }
  const [ourPath, ourEntry] = mine ? [mine.path, mine.after] : [from, before];
  const isRenamed = path !== from;
  if (isRenamed && ourPath !== path && ourFiles.has(path)) {
    if (!isSame(ourFiles.get(path), after)) return undefined;
    if (!mine) return { remove: from };
    return mine.after && ourPath === from ? undefined : {};
  }
  if (!ourEntry || (isRenamed && ourPath !== from && ourPath !== path)) return undefined;
  const entry = await mergeFile(repo, before, ourEntry, after);
  return entry && { remove: isRenamed ? ourPath : undefined, put: { path: isRenamed ? path : ourPath, entry } };
}

/** Undefined means a conflict. `flags` are those of `git merge-file`. */
export async function mergeFile(
  repo: Repo,
  base: Entry,
  ours: Entry,
  theirs: Entry,
  flags: readonly string[] = [],
): Promise<Entry | undefined> {
  if (isSame(ours, base) || isSame(ours, theirs)) return theirs;
  if (isSame(theirs, base)) return ours;
  if (![base, ours, theirs].every(isRegular)) return undefined;
  const mode = ours.mode === base.mode ? theirs.mode : ours.mode;
  if (ours.sha === base.sha || ours.sha === theirs.sha) return { mode, sha: theirs.sha };
  if (theirs.sha === base.sha) return { mode, sha: ours.sha };
  const read = ({ sha }: Entry): Promise<Buffer> => repo.bytes(["cat-file", "blob", sha]);
  const sides = { ours: await read(ours), base: await read(base), theirs: await read(theirs) };
  const merged = await mergeText(repo, sides, flags);
  return merged && { mode, sha: await repo.text(["hash-object", "-w", "--stdin", "--no-filters"], { input: merged }) };
}

/** `git merge-file` exits with the number of conflicts, up to this. */
const CONFLICT_CODES = Array.from({ length: 127 }, (_, index) => index + 1);

/** Undefined means a conflict, or with `leavesMarkers` a file that is not text. */
export function mergeText(
  repo: Repo,
  sides: Record<"ours" | "base" | "theirs", Buffer>,
  flags: readonly string[] = [],
  leavesMarkers = false,
): Promise<Buffer | undefined> {
  return withScratch(tmpdir(), (scratch) => {
    for (const [name, bytes] of Object.entries(sides)) writeFileSync(join(scratch, name), bytes);
    const files = ["ours", "base", "theirs"].map((name) => join(scratch, name));
    return repo
      .bytes(["merge-file", "--stdout", "--quiet", ...flags, ...files], { allow: leavesMarkers ? CONFLICT_CODES : [] })
      .catch(() => undefined);
  });
}

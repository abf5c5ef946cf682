// Works out how to reverse what some steps changed, while keeping what changed between them and since.
import type { StepChange } from "@fabro/protocol";
import { withParents } from "../files.ts";
import { mergeFile, mergeTrees } from "../merge-trees.ts";
import { type Edits, type Entry, isSame } from "../trees.ts";
import { NO_REPOSITORY } from "./repository-state.ts";
import type { Snapshotter } from "./snapshotter.ts";
import { fileChanges, keysThatDiffer, type RepositoryState, type StepSnapshot } from "./step-snapshot.ts";

/** How to get from the snapshot `from` to the files that are wanted. */
export interface RestorePlan {
  from: StepSnapshot;
  edits: Edits;
  /** The edited paths that `from` holds a file for. */
  existing: Set<string>;
  /** Like a snapshot's, as they are to be. */
  permissions: Map<string, number>;
  directories: Map<string, number>;
  repositories: Map<string, RepositoryState>;
  /** Changed files that stay as they are, because a snapshot lacks their contents. */
  unsaved: Set<string>;
}

export interface Reversal extends RestorePlan {
  /** Files in which the plan also takes back someone else's change. */
  conflicts: Set<string>;
  keptCommits: boolean;
}

/** The files of a git directory that say where its branches are. */
const HISTORY = /^(?:HEAD|packed-refs|reftable\/.*|refs\/heads\/.*)$/;
const HISTORY_LOGS = /^logs\/(?:HEAD|refs\/heads\/.*)$/;

/** Joins changes with nothing between them, since each costs a few git commands. */
export function joined(changes: readonly StepChange[]): StepChange[] {
  const spans: StepChange[] = [];
  for (const change of changes) {
    const last = spans.at(-1);
    if (last?.after === change.before && !last.overlap && !change.overlap) last.after = change.after;
    else spans.push({ ...change });
  }
  return spans;
}

/** `changes` are oldest first. It changes nothing but the object store, and the same input gives the same plan. */
export async function planReversal(
  snapshots: Snapshotter,
  changes: readonly StepChange[],
  from: StepSnapshot,
): Promise<Reversal> {
  const plan: Reversal = {
    from,
    edits: new Map(),
    existing: new Set(),
    permissions: new Map(from.permissions),
    directories: new Map(from.directories),
    repositories: new Map(from.repositories),
    unsaved: new Set(),
    conflicts: new Set(),
    keptCommits: false,
  };
  const current: Edits = new Map();
  for (const span of joined(changes).reverse()) {
    const [before, after] = await Promise.all([snapshots.read(span.before), snapshots.read(span.after)]);
    await reverseFiles(snapshots, plan, current, { ...span, before, after });
    await reverseRepositories(snapshots, plan, { ...span, before, after });
  }
  for (const path of changes.flatMap(({ ignored = [] }) => ignored)) plan.unsaved.add(path);
  for (const [path, entry] of current) {
    if (entry) plan.existing.add(path);
    // An ignored file that a step moved here has no other copy.
    const isMovedIn = withParents(path).some((parent) => plan.unsaved.has(`${parent}/`));
    if (isMovedIn || plan.unsaved.has(path) || isSame(entry, plan.edits.get(path))) plan.edits.delete(path);
  }
  return plan;
}

/** For a plan that a crash cut short: merges in what a person has edited since, or else leaves their file alone. */
export async function keepLaterEdits({ git }: Snapshotter, plan: Reversal, now: StepSnapshot): Promise<void> {
  for (const [path, { before, after }] of await fileChanges(git, plan.from, now)) {
    const wanted = plan.edits.get(path);
    const isEdited = now.unsaved.has(path) || (after && !isSame(after, wanted));
    if (!plan.edits.has(path) || !isEdited) continue;
    const merged = before && after && wanted && (await mergeFile(git, before, after, wanted));
    if (merged) plan.edits.set(path, merged);
    else if (plan.edits.delete(path)) plan.unsaved.add(path);
  }
}

type Span = Pick<StepChange, "files" | "overlap"> & Record<"before" | "after", StepSnapshot>;

/** Leaves an entry that someone has changed since. */
function reverseEntry(
  plan: Reversal,
  { before, after }: Span,
  table: "permissions" | "directories",
  path: string,
): void {
  const earlier = before[table].get(path);
  if (plan[table].get(path) !== after[table].get(path)) return;
  if (earlier === undefined) plan[table].delete(path);
  else plan[table].set(path, earlier);
}

/** `current` gathers what `plan.from` has at each path that is edited. */
async function reverseFiles({ git }: Snapshotter, plan: Reversal, current: Edits, span: Span): Promise<void> {
  const { before, after, overlap } = span;
  const [changed, since] = await Promise.all([fileChanges(git, before, after), fileChanges(git, after, plan.from)]);
  const own = new Set(span.files);
  const ownDirectories = new Set(span.files.flatMap(withParents));
  for (const path of keysThatDiffer(before.directories, after.directories))
    if (!overlap || ownDirectories.has(path)) reverseEntry(plan, span, "directories", path);
  for (const [path, change] of changed) {
    if (overlap && !own.has(path)) continue;
    if (overlap === "shared_files") plan.conflicts.add(path);
    if ([before, after, plan.from].some(({ unsaved }) => unsaved.has(path))) {
      plan.unsaved.add(path);
      continue;
    }
    reverseEntry(plan, span, "permissions", path);
    if (!change.isInTree) continue;
    if (!current.has(path)) current.set(path, since.get(path)?.isInTree ? since.get(path)?.after : change.after);
    const now = (plan.edits.has(path) ? plan.edits : current).get(path);
    const isUntouched = isSame(now, change.after) || isSame(now, change.before);
    const merge = async (...flags: string[]): Promise<Entry | undefined> =>
      now && change.after && change.before && mergeFile(git, change.after, now, change.before, flags);
    const merged = isUntouched ? change.before : await merge();
    if (!isUntouched && !merged) plan.conflicts.add(path);
    // If the undo is forced, only the lines that overlap are taken back.
    plan.edits.set(path, isUntouched || merged ? merged : ((await merge("--theirs")) ?? change.before));
  }
}

/** Branches are reversed all or none: once someone has built on a step's commit, it has to stay. */
async function reverseRepositories({ git }: Snapshotter, plan: Reversal, span: Span): Promise<void> {
  for (const [prefix, before] of span.before.repositories) {
    const after = span.after.repositories.get(prefix) ?? NO_REPOSITORY;
    const now = plan.repositories.get(prefix) ?? NO_REPOSITORY;
    const changed = keysThatDiffer(before.files, after.files);
    const isChangedSince = (path: string): boolean => path !== "index" && now.files.get(path) !== after.files.get(path);
    plan.keptCommits ||= changed.some((path) => HISTORY.test(path) && (span.overlap || isChangedSince(path)));
    if (span.overlap) continue;
    const isKept = (path: string): boolean => plan.keptCommits && (HISTORY.test(path) || HISTORY_LOGS.test(path));
    const paths = changed.filter((path) => !isChangedSince(path) && !isKept(path));
    const files = new Map([...now.files].filter(([path]) => !paths.includes(path)));
    for (const [path, sha] of before.files) if (paths.includes(path)) files.set(path, sha);
    const [was, left, is] = [before.indexTree, after.indexTree, now.indexTree];
    const indexTree =
      was === left ? is : was && left && is && left !== is ? (await mergeTrees(git, left, is, was)).tree : was;
    if (indexTree) files.delete("index");
    plan.repositories.set(prefix, { files, indexTree });
  }
}

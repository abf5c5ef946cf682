import { mkdirSync, mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Conflict, RunSummary } from "@fabro/protocol";
import { withCheckoutStaged } from "../checkout.ts";
import { mergeWithMarkers } from "../conflicts.ts";
import { statOf } from "../files.ts";
import { mergeTrees } from "../merge-trees.ts";
import { asLines, type Repo } from "../repo.ts";
import { changesBetween, type Edits, editTree, GITLINK, type TreeChange, updateIndex } from "../trees.ts";
import type { Work } from "../work.ts";
import { ConfinedDirectory } from "../workspace/confined.ts";

export interface Plan {
  work: Work;
  /** The user's repository, able to read the run's objects. New objects go to a temporary directory. */
  checkout: Repo;
  /** From the user's current files to the result. May include a submodule's gitlink, which is not a file. */
  changes: TreeChange[];
  conflicts: string[];
  /** With `threeWay`: the conflicts that the changes leave for the user. */
  unresolved: Conflict[];
  /** The files in which the user has replaced what an earlier apply brought. */
  superseded: string[];
  /** The tree of the work that is then applied. */
  applied: string;
}

export interface ApplyOptions {
  /** Only the changes at or below these paths, which start at the top of the checkout. */
  paths?: readonly string[];
  threeWay?: boolean;
}

export function isAmong(paths: readonly string[], path: string): boolean {
  return paths.some((wanted) => wanted === "" || path === wanted || path.startsWith(`${wanted}/`));
}

/** `from`, with those of the run's later changes that `wanted` accepts under their old or their new name. */
async function partOf({ repo, tree }: Work, from: string, wanted: (paths: string[]) => boolean): Promise<string> {
  const changes = (await changesBetween(repo, from, tree, true)).filter((change) => wanted([change.from, change.path]));
  const edits: Edits = new Map(changes.map((change) => [change.from, undefined]));
  for (const { path, after } of changes) edits.set(path, after);
  return editTree(repo, from, edits);
}

export const checkoutOf = (run: RunSummary, { repo, prefix }: Work): Repo =>
  repo.at(join(run.repository_root ?? "", prefix));

export const isFileChange = ({ before, after }: TreeChange): boolean =>
  before?.mode !== GITLINK && after?.mode !== GITLINK;

/** The user's repository, reading the run's objects too, and writing new ones to `scratch` alone. */
export async function withRunObjects(run: RunSummary, work: Work, scratch: string): Promise<Repo> {
  const checkout = checkoutOf(run, work);
  const objects = mkdtempSync(join(scratch, "objects-"));
  const own = resolve(checkout.directory, await checkout.text(["rev-parse", "--git-path", "objects"]));
  mkdirSync(join(objects, "info"));
  writeFileSync(join(objects, "info/alternates"), asLines([own, ...(work.workspace ? [work.workspace.store] : [])]));
  return checkout.using({ GIT_OBJECT_DIRECTORY: objects });
}

/** What bringing one repository's work into the user's checkout would do. */
export async function plan(
  run: RunSummary,
  work: Work,
  scratch: string,
  { paths, threeWay }: ApplyOptions = {},
): Promise<Plan> {
  const checkout = await withRunObjects(run, work, scratch);
  const { base } = work;
  const earlier = work.workspace?.readApplied();
  // If the run has merged the user's commits since the last apply, first rebase the applied work onto the new base.
  const applied =
    earlier &&
    (earlier.base === base ? earlier.tree : (await mergeTrees(work.repo, earlier.base, base, earlier.tree)).tree);
  const isWanted = (names: string[]): boolean => !paths || names.some((name) => isAmong(paths, work.prefix + name));
  const theirs = paths ? await partOf(work, applied ?? base, isWanted) : work.tree;
  const touched = await Promise.all([theirs, applied ?? base].map((tree) => changesBetween(checkout, base, tree)));
  const before = await treeWith(checkout, work.prefix === "" ? run.source_directory : undefined, touched.flat());

  // The run may have changed or undone what an earlier apply brought, so that applied tree is the merge base.
  // Replay it first, in case the user discarded it. Where the user has edited it since, the user's side wins.
  const { tree: ours, conflicts: superseded } = applied
    ? await mergeTrees(checkout, base, before, applied)
    : { tree: before, conflicts: [] };
  const sides = { base: applied ?? base, ours, theirs };
  const { tree: after, conflicts: unresolved } = await mergeWithMarkers(checkout, sides, ["yours", "the run's"]);
  const result = { work, checkout, unresolved, superseded, applied: theirs };
  if (unresolved.length > 0 && !threeWay)
    return { ...result, changes: [], conflicts: unresolved.map(({ path }) => path) };
  // Where the run's version has not arrived, it still counts as not applied.
  const left = unresolved.flatMap(({ path, kind }) => (kind === "whole_file" ? path : []));
  if (left.length > 0)
    result.applied = await partOf(
      work,
      sides.base,
      (names) => isWanted(names) && !names.some((name) => isAmong(left, name)),
    );
  const changes = await changesBetween(checkout, before, after, true);
  return { ...result, changes, conflicts: obstructions(checkout.directory, changes.filter(isFileChange)) };
}

/** A tree of the user's files. It includes every file that the run touched, even one that git ignores here. */
function treeWith(checkout: Repo, start: string | undefined, touched: readonly TreeChange[]): Promise<string> {
  const files = new ConfinedDirectory(checkout.directory);
  const isFile = (path: string): boolean => {
    const stats = files.use(path, statOf);
    return stats !== undefined && (stats.isFile() || stats.isSymbolicLink());
  };
  return withCheckoutStaged(checkout, { start }, async (staged) => {
    await updateIndex(staged, "--add --replace", [...new Set(touched.map(({ path }) => path))].filter(isFile));
    return staged.text(["write-tree", "--missing-ok"]);
  });
}

/** Files unknown to git that a new file would overwrite: at its path, above it or below it. */
function obstructions(root: string, changes: readonly TreeChange[]): string[] {
  const deleted = new Set(changes.filter(({ from, path, after }) => !after || from !== path).map(({ from }) => from));
  const inodeOf = (path: string): number | undefined => statOf(join(root, path))?.ino;
  // On a case-insensitive file system, `README` is also found under its new name `readme`.
  const byLowerCase = new Map([...deleted].map((path) => [path.toLowerCase(), inodeOf(path)]));
  const isFile = (path: string): boolean => statOf(join(root, path))?.isDirectory() === false;
  const filesAt = (path: string): string[] => {
    if (!statOf(join(root, path))) return [];
    return isFile(path) ? [path] : readdirSync(join(root, path)).flatMap((name) => filesAt(`${path}/${name}`));
  };
  const fileAbove = (path: string): string | undefined =>
    path === "." ? undefined : (fileAbove(dirname(path)) ?? (isFile(path) ? path : undefined));
  const found = changes
    .filter(({ from, path, before }) => !before || from !== path)
    .flatMap(({ path }) => fileAbove(path) ?? filesAt(path));
  return [...new Set(found)].filter(
    (path) => !deleted.has(path) && byLowerCase.get(path.toLowerCase()) !== inodeOf(path),
  );
}

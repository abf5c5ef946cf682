import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { RunSummary } from "@fabro/protocol/api";
import { statOf } from "./files.ts";
import { mergeTrees } from "./merge.ts";
import { runRef } from "./refs.ts";
import type { Repo } from "./repo.ts";
import { treeOf } from "./snapshot.ts";
import { type ChangedFile, filesIn, type Work } from "./work.ts";

export interface Plan {
  work: Work;
  checkout: Repo;
  before: string;
  after: string;
  changed: string[];
  conflicts: string[];
}

export function lastApplied({ workspace }: RunSummary, { repo }: Work): Promise<string | undefined> {
  return repo.resolve(runRef("applied", workspace?.branch));
}

/** What bringing one repository's work into the user's checkout would do. */
export async function plan(run: RunSummary, work: Work): Promise<Plan> {
  // A submodule's clone has objects that the user's copy lacks.
  const borrowed =
    work.prefix === "" ? {} : { GIT_ALTERNATE_OBJECT_DIRECTORIES: join(await work.repo.gitDirectory(), "objects") };
  const checkout = work.repo.at(join(run.repository_root ?? "", work.prefix), borrowed);
  const [before, applied] = await Promise.all([treeOf(checkout), lastApplied(run, work)]);
  // The run may have changed or undone what an earlier apply brought, so the merge is from that.
  // It is replayed first, in case the user threw it away. Where they have edited it since, their side stands.
  const [base, ours] =
    applied && applied !== work.tree
      ? [applied, (await mergeTrees(checkout, work.base, before, applied)).tree]
      : [work.base, before];
  const { tree: after, conflicts } = await mergeTrees(checkout, base, ours, work.tree);
  if (conflicts.length > 0) return { work, checkout, before, after: before, changed: [], conflicts };

  const changes = await filesIn([{ ...work, repo: checkout, base: before, tree: after }]);
  const changed = changes.map(({ path }) => path);
  return { work, checkout, before, after, changed, conflicts: inTheWay(checkout.directory, changes) };
}

/** Git would remove these ignored files without a word: at a new file's path, above it or below it. */
function inTheWay(root: string, changes: readonly ChangedFile[]): string[] {
  const deleted = new Set(changes.filter(({ change }) => change === "deleted").map(({ path }) => path));
  const isFile = (path: string): boolean => statOf(join(root, path))?.isDirectory() === false;
  const filesAt = (path: string): string[] => {
    if (!statOf(join(root, path))) return [];
    return isFile(path) ? [path] : readdirSync(join(root, path)).flatMap((name) => filesAt(`${path}/${name}`));
  };
  const fileAbove = (path: string): string | undefined =>
    path === "." ? undefined : (fileAbove(dirname(path)) ?? (isFile(path) ? path : undefined));
  const found = changes
    .filter(({ change }) => change === "added")
    .flatMap(({ path }) => fileAbove(path) ?? filesAt(path));
  return [...new Set(found)].filter((path) => !deleted.has(path));
}

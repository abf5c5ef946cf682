// Writes files from the object store into a working tree. It follows no link, since the run may have planted one.
import { renameSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { holdsFiles, isCopy, statOf, withParents, withScratch } from "../files.ts";
import type { Repo } from "../repo.ts";
import { type Edits, editIndex } from "../trees.ts";
import type { ConfinedDirectory } from "../workspace/confined.ts";

/** By path: a finished file to move there, or undefined to delete it. */
export type StagedFiles = Map<string, string | undefined>;

/** Every new content is written beside the workspace first, so a full disk fails before any file has changed. */
export function withStagedFiles<Result>(
  git: Repo,
  parent: string,
  edits: Edits,
  work: (staged: StagedFiles) => Promise<Result>,
): Promise<Result> {
  return withScratch(parent, async (scratch) => {
    const numbered = [...edits].map(([path, entry], at) => ({ path, entry, name: `${at}` }));
    const written: Edits = new Map(numbered.flatMap(({ entry, name }) => (entry ? [[name, entry] as const] : [])));
    if (written.size > 0) {
      const own = git.using({ GIT_INDEX_FILE: join(scratch, "index") });
      await editIndex(own, written);
      await own.text(["checkout-index", "--all", `--prefix=${scratch}/`]);
    }
    return work(new Map(numbered.map(({ path, entry, name }) => [path, entry && join(scratch, name)])));
  });
}

function remove(directory: ConfinedDirectory, path: string): void {
  directory.use(path, (pinned) => statOf(pinned)?.isDirectory() || rmSync(pinned, { force: true }));
  for (const parent of withParents(path).slice(0, -1).reverse()) {
    try {
      directory.use(parent, (pinned) => rmdirSync(pinned));
    } catch {
      // It is not empty, and so neither are those above it.
      return;
    }
  }
}

function place(directory: ConfinedDirectory, path: string, staged: string, mayReplace: boolean): boolean {
  const move = (pinned: string): boolean => {
    const there = statOf(pinned);
    if (there && (there.isDirectory() ? holdsFiles(pinned) : !mayReplace)) return false;
    if (there?.isDirectory()) rmSync(pinned, { recursive: true });
    renameSync(staged, pinned);
    return true;
  };
  return directory.use(path, move, { makeParents: true }) === true;
}

/** Returns the paths that it could not change. A file is replaced only if `isSaved` says that a snapshot holds it. */
export async function writeFiles(
  directory: ConfinedDirectory,
  staged: StagedFiles,
  isSaved: (path: string) => boolean,
): Promise<string[]> {
  const failed: string[] = [];
  // Deletions come first, since a file may stand where a directory is to be.
  for (const [path, file] of [...staged].sort(([, a], [, b]) => Number(Boolean(a)) - Number(Boolean(b)))) {
    try {
      if (file === undefined) remove(directory, path);
      // What is in the way may be this very file, from an attempt that was killed.
      else if (!place(directory, path, file, isSaved(path)) && !(await isCopy(file, join(directory.path, path))))
        failed.push(path);
    } catch {
      failed.push(path);
    }
  }
  return failed;
}

// A git tree has no empty directories, and no permissions for the others, so a snapshot lists those beside its tree.
import { mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { holdsFiles, statOf, withParents } from "../files.ts";
import type { Repo } from "../repo.ts";
import { directoriesIn } from "../trees.ts";
import type { ConfinedDirectory } from "../workspace/confined.ts";
import { keysThatDiffer, usualPermissions } from "./step-snapshot.ts";

/** The permission bits of each directory that has no file in it, or does not have the usual ones. */
export type Directories = Map<string, number>;

/** `git` has `tree` in its index. */
export async function readDirectories(git: Repo, root: string, tree: string): Promise<Directories> {
  const [inTree, others] = await Promise.all([
    directoriesIn(git, tree),
    git.list(["ls-files", "-z", "--others", "--exclude-standard", "--directory"]),
  ]);
  // One that holds only ignored files, such as a cache, is as good as ignored itself.
  const withEmptyChildren = (path: string): string[] =>
    holdsFiles(join(root, path))
      ? []
      : [path, ...readdirSync(join(root, path)).flatMap((name) => withEmptyChildren(`${path}/${name}`))];
  const outsideTree = others.flatMap((path) => {
    try {
      return path.endsWith("/") ? withEmptyChildren(path.slice(0, -1)) : [];
    } catch {
      // It is unreadable, or was removed just now.
      return [];
    }
  });
  const permissionsOf = (path: string): [string, number][] => {
    const stats = statOf(`${root}/${path}`);
    return stats?.isDirectory() ? [[path, stats.mode & 0o777]] : [];
  };
  const unusual = inTree
    .flatMap(({ path }) => permissionsOf(path))
    .filter(([, bits]) => bits !== usualPermissions(0o777));
  return new Map([...unusual, ...outsideTree.flatMap(permissionsOf)]);
}

/** Lets files be written where a step made a directory read-only. `restoreDirectories` must follow. */
export function unlockDirectories(files: ConfinedDirectory, from: Directories, edited: readonly string[]): void {
  const parents = new Set(from.size > 0 ? edited.flatMap(withParents) : []);
  for (const [path, bits] of from) if (parents.has(path) && (bits & 0o700) !== 0o700) files.chmod(path, bits | 0o700);
}

/** Call once the `edited` files are in place. Removes a directory only if it is empty. Safe to repeat. */
export function restoreDirectories(
  files: ConfinedDirectory,
  from: Directories,
  to: Directories,
  edited: readonly string[],
): void {
  const aboveEdits = to.size > 0 ? edited.flatMap(withParents).filter((path) => to.has(path)) : [];
  // The deepest come first, so that a directory is emptied before its turn.
  for (const path of [...new Set([...keysThatDiffer(from, to), ...aboveEdits])].sort().reverse()) {
    const bits = to.get(path);
    try {
      if (bits !== undefined) files.use(path, (pinned) => statOf(pinned) ?? mkdirSync(pinned), { makeParents: true });
      if (!files.use(path, statOf)?.isDirectory()) continue;
      files.chmod(path, bits ?? usualPermissions(0o777));
      if (bits === undefined) files.use(path, (pinned) => rmdirSync(pinned));
    } catch {
      // It holds something, or a file is in its way.
    }
  }
}

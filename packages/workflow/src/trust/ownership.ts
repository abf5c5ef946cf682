import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { directoriesDownTo, isInside, realPathOf } from "@fabro/system";

/** Whether a file is in the user's own library. Links are not followed, since a repository could link to one. */
export function isUsersFile(path: string, home: string): boolean {
  return [home, realPathOf(home)].some(
    (root) => isInside(resolve(path), join(root, "workflows")) || resolve(path) === join(root, "project.toml"),
  );
}

export const isHomeOrAbove = (realPath: string): boolean => isInside(realPathOf(homedir()), realPath);

/**
 * The real path of the repository around a directory. Without git it is the project, or the current directory if that
 * lies above. The user's home never counts: a repository of dotfiles there would make every download part of it.
 */
export function repositoryRootOf(directory: string): string {
  const start = realPathOf(directory);
  const above = directoriesDownTo(start)
    .reverse()
    .filter((path) => !isHomeOrAbove(path));
  const holding = (name: string): string | undefined => above.find((path) => existsSync(join(path, name)));
  return holding(".git") ?? holding(".fabro") ?? above.find((path) => path === process.cwd()) ?? start;
}

export const repositoryRootOfFile = (path: string): string => repositoryRootOf(dirname(path));

/** Excludes `.git`, which may hold a credential. */
export function isInRepository(path: string, root: string): boolean {
  const real = realPathOf(path);
  return isInside(real, root) && !relative(root, real).toLowerCase().split(sep).includes(".git");
}

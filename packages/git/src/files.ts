import { existsSync, lstatSync, type Stats } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";

/** Sees a dangling link, which `existsSync` does not, and takes a file among the ancestors for absence. */
export function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Git, asked in a directory that is no repository, would answer for the one around it. */
export function isRepository(directory: string): boolean {
  return existsSync(join(directory, ".git"));
}

/** Whether two files hold the same bytes, or two links the same target. False if either cannot be read. */
export async function isCopy(path: string, original: string): Promise<boolean> {
  const [stats, other] = [statOf(path), statOf(original)];
  if (!(stats?.isSymbolicLink() ? other?.isSymbolicLink() : other?.isFile() && stats?.size === other.size))
    return false;
  const read = async (file: string): Promise<Buffer> =>
    stats?.isSymbolicLink() ? Buffer.from(resolve(dirname(original), await readlink(file))) : readFile(file);
  return Promise.all([read(path), read(original)]).then(
    ([mine, theirs]) => mine.equals(theirs),
    () => false,
  );
}

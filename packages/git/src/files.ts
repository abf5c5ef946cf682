import { randomUUID } from "node:crypto";
import {
  constants,
  copyFileSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";

/** Unlike `existsSync`, sees a dangling link. Undefined on any error, such as a parent that is a file. */
export function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Stays the same when a file is moved. The birth time tells it from a new file that reuses its inode. */
export function identityOf(stats: Stats | undefined): string {
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}

/** False only for a directory with nothing but empty directories in it. */
export function holdsFiles(path: string): boolean {
  return !statOf(path)?.isDirectory() || readdirSync(path).some((name) => holdsFiles(join(path, name)));
}

/** Checks for `.git` itself, since git would answer for an enclosing repository. */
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

export function readIfExists(path: string): Buffer | undefined {
  return existsSync(path) ? readFileSync(path) : undefined;
}

/** Replaces a file atomically. `fill` writes to a temporary name beside `path`. */
export function replaceFile(path: string, fill: (temporary: string) => void): void {
  const temporary = join(dirname(path), `tmp-${randomUUID()}.lock`);
  try {
    fill(temporary);
    renameSync(temporary, path);
  } finally {
    rmSync(temporary, { force: true });
  }
}

export function writeAtomic(path: string, data: string | Uint8Array): void {
  replaceFile(path, (temporary) => writeFileSync(temporary, data, { flag: "wx", flush: true }));
}

/** For files that never change. Where a hard link cannot be made, as across file systems, the file is copied. */
export function linkOrCopy(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true });
  try {
    linkSync(from, to);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return;
    replaceFile(to, (temporary) => copyFileSync(from, temporary, constants.COPYFILE_FICLONE));
  }
}

export async function withScratch<Result>(parent: string, work: (scratch: string) => Promise<Result>): Promise<Result> {
  const scratch = mkdtempSync(join(parent, "fabro-tmp-"));
  try {
    return await work(scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** `path` and the directories above it, outermost first: `a`, `a/b`, `a/b/c`. */
export function withParents(path: string): string[] {
  return path.split("/").map((_, index, names) => names.slice(0, index + 1).join("/"));
}

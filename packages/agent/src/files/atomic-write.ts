import { randomBytes } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { access, copyFile, link, lstat, mkdir, open, readFile, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf, messageOf } from "@fabro/protocol";

export interface FileWrite {
  /** Must contain no symlink, since the rename would replace the link itself. */
  path: string;
  bytes: Buffer;
  /** The file that is there, as it was when it was checked. */
  replaces?: Stats;
  /** The file whose mode and owner this one gets. */
  like?: Stats;
}

/** A file can be writable and yet not replaceable: its directory is read-only, or the file is a mount point. */
const NOT_REPLACEABLE = new Set(["EACCES", "EPERM", "EROFS", "EBUSY"]);

/**
 * Deletes and writes all of the files, or none. What can fill the disk is done first, in temporary files,
 * and only then is each renamed into place.
 */
export async function writeAtomically(writes: readonly FileWrite[], deletions: readonly string[] = []): Promise<void> {
  const transaction = new Transaction();
  try {
    const staged: (string | undefined)[] = [];
    for (const write of writes) staged.push(await transaction.stage(write));
    for (const write of writes) if (!deletions.includes(write.path)) await checkUnchanged(write);
    // Deletions come first, so that a directory can take a deleted file's name.
    for (const path of deletions) await transaction.delete(path);
    for (const [index, write] of writes.entries())
      await transaction.install(write, staged[index], index < writes.length - 1);
  } catch (cause) {
    const failures = await transaction.rollBack();
    const result =
      failures.length > 0 ? `Some changes could not be undone: ${failures.join("; ")}` : "Nothing was changed";
    throw new Error(`${result}. ${messageOf(cause)}`, { cause });
  } finally {
    await transaction.removeTemporaryFiles();
  }
}

/** Syncing the temporary files takes long enough for an editor to save meanwhile. */
async function checkUnchanged({ path, replaces }: FileWrite): Promise<void> {
  const now = await lstat(path).catch(() => undefined);
  if (now?.ino !== replaces?.ino || now?.size !== replaces?.size || now?.mtimeMs !== replaces?.mtimeMs)
    throw new Error(`${path} changed just now. Read it again.`);
}

async function nearestDirectory(path: string): Promise<string> {
  const parent = dirname(path);
  return (await stat(parent).catch(() => undefined))?.isDirectory() ? parent : nearestDirectory(parent);
}

/** Truncates last, so that the old contents still have their room on a full disk. */
async function overwrite(path: string, bytes: Buffer): Promise<void> {
  const file = await open(path, "r+");
  try {
    await file.writeFile(bytes);
    await file.truncate(bytes.length);
  } finally {
    await file.close();
  }
}

class Transaction {
  readonly #temporaryFiles = new Set<string>();
  /** Latest first. */
  readonly #undoSteps: (() => Promise<void>)[] = [];

  /** Gives the temporary file that holds the new contents, or nothing if the directory allows none. */
  async stage({ path, bytes, replaces, like }: FileWrite): Promise<string | undefined> {
    // A rename would go ahead even if the file is read-only.
    if (replaces) await access(path, constants.W_OK);
    const temporary = this.#temporaryIn(await nearestDirectory(path));
    const file = await open(temporary, "wx", like ? 0o600 : 0o666).catch((error: unknown) => {
      if (replaces && NOT_REPLACEABLE.has(codeOf(error) ?? "")) return undefined;
      throw new Error(
        messageOf(error).replace(temporary, () => path),
        { cause: error },
      );
    });
    if (!file) return undefined;
    try {
      await file.writeFile(bytes);
      if (like) {
        // Only root may give a file away, and some file systems have neither owners nor modes.
        await file.chown(like.uid, like.gid).catch(() => file.chown(-1, like.gid).catch(() => {}));
        await file.chmod(like.mode).catch(() => {});
      }
      await file.datasync();
    } finally {
      await file.close();
    }
    return temporary;
  }

  async delete(path: string): Promise<void> {
    const backup = this.#temporaryIn(dirname(path));
    await rename(path, backup);
    this.#undoSteps.unshift(() => this.#restore(backup, path));
  }

  /** The last write needs no backup, since nothing can fail after it. */
  async install({ path, bytes, replaces }: FileWrite, staged: string | undefined, needsBackup: boolean): Promise<void> {
    if (staged === undefined) return this.#writeInPlace(path, bytes);
    if (!replaces) {
      await this.#makeDirectory(dirname(path));
      await rename(staged, path);
      this.#undoSteps.unshift(() => rm(path));
      return;
    }
    const backup = this.#temporaryIn(dirname(path));
    try {
      if (needsBackup) await link(path, backup).catch(() => copyFile(path, backup));
      await rename(staged, path);
    } catch (error) {
      if (NOT_REPLACEABLE.has(codeOf(error) ?? "")) return this.#writeInPlace(path, bytes);
      throw error;
    }
    this.#undoSteps.unshift(() => this.#restore(backup, path));
  }

  /** Gives the errors of the steps that failed. */
  async rollBack(): Promise<string[]> {
    const failures: string[] = [];
    for (const undo of this.#undoSteps) await undo().catch((error: unknown) => failures.push(messageOf(error)));
    return failures;
  }

  async removeTemporaryFiles(): Promise<void> {
    await Promise.allSettled([...this.#temporaryFiles].map((path) => rm(path, { force: true })));
  }

  #temporaryIn(directory: string): string {
    const path = join(directory, `.fabro-${randomBytes(6).toString("hex")}.tmp`);
    this.#temporaryFiles.add(path);
    return path;
  }

  /** A backup that cannot be put back is the only copy, so it stays. */
  #restore(backup: string, path: string): Promise<void> {
    this.#temporaryFiles.delete(backup);
    return rename(backup, path);
  }

  async #makeDirectory(path: string): Promise<void> {
    if ((await stat(path).catch(() => undefined))?.isDirectory()) return;
    await this.#makeDirectory(dirname(path));
    await mkdir(path, { recursive: true });
    this.#undoSteps.unshift(() => rmdir(path));
  }

  async #writeInPlace(path: string, bytes: Buffer): Promise<void> {
    const before = await readFile(path);
    this.#undoSteps.unshift(() => overwrite(path, before));
    await overwrite(path, bytes);
  }
}

import { execFile } from "node:child_process";
import { lstatSync } from "node:fs";
import { promisify } from "node:util";

/** Removes a tree even if it has read-only directories, as Go's module cache does. Follows no symlink. */
export async function removeTree(path: string): Promise<void> {
  if (!lstatSync(path, { throwIfNoEntry: false })) return;
  // Not fs.rm: it queues a task for every file on the thread pool, and the journals' syncs would wait behind them all.
  const remove = (): Promise<unknown> => promisify(execFile)("/bin/sh", ["-c", 'command -p rm -rf -- "$0"', path]);
  await remove().catch(async () => {
    const unlock = [path, ..."-type d ! -perm -700 -exec chmod u+rwx {} ;".split(" ")];
    await new Promise((resolve) => execFile("find", unlock, resolve));
    await remove();
  });
}

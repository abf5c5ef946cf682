import { execFile } from "node:child_process";
import { rm } from "node:fs/promises";

/** For what a run has written, which may hold read-only directories, as Go's module cache does. It follows no link. */
export async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true });
  await remove().catch(async () => {
    const unlock = [path, ..."-type d ! -perm -700 -exec chmod u+rwx {} ;".split(" ")];
    await new Promise((resolve) => execFile("find", unlock, resolve));
    await remove();
  });
}

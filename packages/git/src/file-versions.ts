// Reads one file of a run, as it is now or as it was before the run's changes.
import type { RunSummary } from "@fabro/protocol";
import { statOf } from "./files.ts";
import { workOf } from "./work.ts";
import { ConfinedDirectory } from "./workspace/confined.ts";

export const MAX_VERSION_BYTES = 4 * 1024 * 1024;

/** Undefined for anything but a regular file. */
export type FileVersion = Uint8Array | "too_large" | undefined;

/** Follows no link, since the run may have made one that leads anywhere. */
export function versionOnDisk(root: string, path: string): FileVersion {
  const files = new ConfinedDirectory(root);
  return (files.use(path, statOf)?.size ?? 0) > MAX_VERSION_BYTES ? "too_large" : files.read(path);
}

/** The sides of `fabro diff`. It takes a snapshot, so call it only for what is not on disk. */
export async function versionsInDiff(
  run: RunSummary,
  files: readonly { path: string; side?: "new" | "old" }[],
  env: NodeJS.ProcessEnv,
): Promise<FileVersion[]> {
  const works = await workOf(run, env);
  const versions: FileVersion[] = [];
  for (const { path, side } of files) {
    const work = works.findLast(({ prefix }) => path.startsWith(prefix));
    const [treeish = "", inner] = [side === "old" ? work?.base : work?.tree, path.slice(work?.prefix.length)];
    const entry = await work?.repo.text(["ls-tree", "--long", treeish, "--", `:(literal)${inner}`]);
    const [, sha, size] = /^100\d{3} blob (\w+) +(\d+)\t/.exec(entry ?? "") ?? [];
    if (Number(size) > MAX_VERSION_BYTES) versions.push("too_large");
    else versions.push(sha === undefined ? undefined : await work?.repo.bytes(["cat-file", "blob", sha]));
  }
  return versions;
}

import { constants } from "node:fs";
import { copyFile, lstat, mkdir, readdir, readlink, symlink, utimes } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { messageOf } from "@fabro/protocol";
import { waitForAll } from "@fabro/system";
import { ifMissing, listTree } from "./list-tree.ts";
import type { RunProgram } from "./programs.ts";

/** Directories that hold most of their tree, so their entries are split among the `cp` processes instead. */
const BULK = /^(\.pnpm|\.bun|lib|python[\d.]+t?|site-packages)$/;
/** A monorepo has a small tree for each package, and starting `cp` takes longer than copying one. */
export const MAX_ENTRIES_WITHOUT_PROGRAM = 64;
const MAX_PROCESSES = 4;
/** Small enough for the processes to finish together, large enough to be worth starting one. */
const NAMES_PER_PROCESS = 32;
const MAX_NAMES_PER_PROCESS = 1000;

interface Batch {
  from: string;
  to: string;
  names: string[];
}

export function cpArguments(platform: NodeJS.Platform): string[] {
  // Owners and extended attributes, which -a also keeps, would take a fifth of the time.
  if (platform === "linux") return ["-dR", "--preserve=timestamps", "--reflink=auto"];
  return platform === "darwin" ? ["-a", "-c"] : ["-a"];
}

/** Copies a file, link or directory to a new path, without following links. Skips anything else. */
export async function copyTree(from: string, to: string, run: RunProgram): Promise<void> {
  const stats = await lstat(from);
  if (stats.isSymbolicLink()) return symlink(await readlink(from), to);
  if (stats.isFile()) {
    await copyFile(from, to, constants.COPYFILE_FICLONE);
    return utimes(to, stats.atimeMs / 1000, stats.mtimeMs / 1000);
  }
  if (!stats.isDirectory()) return;
  const tree = await listTree(from, MAX_ENTRIES_WITHOUT_PROGRAM);
  if (tree.size > MAX_ENTRIES_WITHOUT_PROGRAM) return copyWithCp(from, to, run);
  await mkdir(to, { mode: stats.mode | 0o700 });
  const names = [...tree.keys()].filter((path) => !path.includes("/"));
  await waitForAll(names.map((name) => copyTree(join(from, name), join(to, name), run).catch(ifMissing(undefined))));
}

async function copyWithCp(from: string, to: string, run: RunProgram): Promise<void> {
  const batches = await batchesOf(from, to);
  const work = async (): Promise<void> => {
    try {
      for (let batch = batches.shift(); batch; batch = batches.shift()) await copyBatch(batch, run);
    } finally {
      batches.length = 0;
    }
  };
  await waitForAll(Array.from({ length: Math.min(MAX_PROCESSES, availableParallelism() + 1) }, work));
}

/** Splits a directory's entries into batches for `cp`, and creates their destination directories. */
async function batchesOf(from: string, to: string): Promise<Batch[]> {
  await mkdir(to, { mode: (await lstat(from)).mode | 0o700 });
  const names: string[] = [];
  const batches: Batch[] = [];
  for (const entry of await readdir(from, { withFileTypes: true })) {
    if (entry.isDirectory() && BULK.test(entry.name)) {
      batches.push(...(await batchesOf(join(from, entry.name), join(to, entry.name)).catch(ifMissing([]))));
    } else names.push(entry.name);
  }
  // Assign round-robin, since alphabetical neighbours are alike in size: npm's scopes all start with @.
  const count = Math.max(
    Math.min(Math.ceil(names.length / NAMES_PER_PROCESS), 2 * MAX_PROCESSES),
    Math.ceil(names.length / MAX_NAMES_PER_PROCESS),
  );
  for (let batch = 0; batch < count; batch++) {
    batches.push({ from, to, names: names.filter((_, index) => index % count === batch) });
  }
  return batches;
}

async function copyBatch({ from, to, names }: Batch, run: RunProgram): Promise<void> {
  const operands = [...names.map((name) => join(from, name)), `${to}/`];
  await run("cp", [...cpArguments(process.platform), ...operands], to).catch((error: unknown) => {
    // Older versions of macOS do not fall back by themselves where a file cannot be cloned.
    if (!messageOf(error).includes("clonefile failed")) throw error;
    return run("cp", ["-a", "-f", ...operands], to);
  });
}

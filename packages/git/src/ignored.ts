import {
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import picomatch from "picomatch";
import { statOf } from "./files.ts";
import type { Repo } from "./repo.ts";

/** In the git directory of a working tree that we made. */
const COPIED = "fabro-copied";

/** The ignored paths that were copied into a working tree. Undefined if it is not one that we made. */
export async function copiedInto(repo: Repo): Promise<string[] | undefined> {
  const record = join(await repo.gitDirectory(), COPIED);
  return existsSync(record) ? readFileSync(record, "utf8").split("\0").filter(Boolean) : undefined;
}

/** Copies the ignored paths that match, and returns the rest. `root` is the outermost repository around `source`. */
export async function copyIgnored(
  source: Repo,
  target: Repo,
  patterns: readonly string[],
  root: string,
): Promise<string[]> {
  const status = await source.list([
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignored=matching",
    "--untracked-files=normal",
    "--ignore-submodules=all",
  ]);
  const ignored = status.filter((entry) => entry.startsWith("!! ")).map((entry) => entry.slice(3).replace(/\/$/, ""));
  const globs = patterns.map((pattern) => pattern.replace(/^\.?\/|\/(\*\*)?$/g, ""));
  const isWanted = picomatch(
    globs.map((glob) => (glob.includes("/") ? glob : `**/${glob}`)),
    { dot: true },
  );
  // Git names an ignored directory and nothing in it, so a path inside one is taken as it is written.
  const inside = globs.filter((glob) => ignored.some((path) => glob.startsWith(`${path}/`)));
  const wanted = new Set([
    ...ignored.filter((path) => isWanted(path)),
    ...inside,
    ...((await copiedInto(source)) ?? []),
  ]);
  const copied = [...wanted].filter((path) => statOf(join(source.directory, path)));
  writeFileSync(join(await target.gitDirectory(), COPIED), copied.join("\0"));
  for (const path of copied) await copyPath(join(source.directory, path), join(target.directory, path), root);
  return ignored.filter((path) => !isWanted(path));
}

/** By reflink where the file system can. A directory's entries are copied side by side, since `cp` takes one file at a time. */
async function copyPath(from: string, to: string, root: string): Promise<void> {
  const filter = (path: string, copy: string): boolean => {
    const stats = lstatSync(path);
    if (!stats.isSymbolicLink()) return !stats.isSocket() && !stats.isFIFO();
    const target = resolve(dirname(path), readlinkSync(path));
    if (`${target}/`.startsWith(`${root}/`)) return true;
    // A relative link that leaves the repository would lead nowhere from the worktree.
    mkdirSync(dirname(copy), { recursive: true });
    if (!statOf(copy)) symlinkSync(target, copy);
    return false;
  };
  const options = {
    recursive: true,
    force: false,
    verbatimSymlinks: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
    filter,
  };
  if (!lstatSync(from).isDirectory()) return cp(from, to, options);
  mkdirSync(to, { recursive: true });
  await Promise.all(readdirSync(from).map((name) => cp(join(from, name), join(to, name), options)));
}

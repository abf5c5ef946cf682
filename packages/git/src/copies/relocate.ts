// Rewrites a copy's links and paths to point into the workspace instead of the checkout. Idempotent.

import { chmod, readFile, readlink, rename, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { isInside, realPathOf, waitForAll } from "@fabro/system";
import { statOf } from "../files.ts";
import { MAX_ENTRIES_WITHOUT_PROGRAM } from "./copy-tree.ts";
import { listTree } from "./list-tree.ts";
import { type Move, movePath } from "./moves.ts";
import { entriesOf, subdirectoriesOf } from "./paths.ts";
import { pathsIn, type RunProgram } from "./programs.ts";
import { editablesOf, IMPORT_HOOK, isEnvironment, PATH_FILE, sitesOf, textOf } from "./python.ts";
import type { Copy } from "./record.ts";
import {
  type Rewrite,
  rewriteFileUrls,
  rewritePathFile,
  rewritePython,
  rewriteScript,
  rewriteShell,
  rewriteVenvConfig,
} from "./rewrite.ts";

/** Anything larger in a `bin` directory is a compiled program. */
const MAX_SCRIPT_BYTES = 1024 * 1024;
const MAX_CONCURRENT_ENTRIES = 32;
const ENVIRONMENT_MARKER = /(^|\/)(pyvenv\.cfg|conda-meta)$/;
const SHIM = /(^|\/)\.bin\/[^/]+$/;
const CANDIDATES = "( ! -type f ! -type d -o -name pyvenv.cfg -o -name conda-meta -o -path */.bin/* )".split(" ");

/** `at` is where the copy is now: in place, or still staged. Returns the paths inside the copy. */
export async function relocate(copy: Copy, at: string, moves: readonly Move[], run: RunProgram): Promise<string[]> {
  const top = statOf(at);
  if (top?.isSymbolicLink()) await relocateLink(copy, "", at, moves);
  if (!top?.isDirectory()) return [];
  const { all, candidates } = await listCopy(at, run);
  const tasks = candidates.map((path) => async (): Promise<void> => {
    const stats = statOf(join(at, path));
    if (stats?.isSymbolicLink()) await relocateLink(copy, path, join(at, path), moves);
    else if (stats?.isFIFO() || stats?.isSocket()) {
      await rm(join(at, path));
      all.splice(all.indexOf(path), 1);
    } else if (ENVIRONMENT_MARKER.test(path))
      await relocatePython(join(at, dirname(path)), join(copy.to, dirname(path)), moves);
    else if (SHIM.test(path)) await rewriteFile(join(at, path), ifScript, moves);
  });
  while (tasks.length > 0) await waitForAll(tasks.splice(0, MAX_CONCURRENT_ENTRIES).map((task) => task()));
  return all;
}

/** The paths in a directory, and those among them that may need relocating. `find` is quicker for all but a few. */
async function listCopy(at: string, run: RunProgram): Promise<{ all: string[]; candidates: string[] }> {
  const few = [...(await listTree(at, MAX_ENTRIES_WITHOUT_PROGRAM)).keys()];
  if (few.length <= MAX_ENTRIES_WITHOUT_PROGRAM) return { all: few, candidates: [...few] };
  // A candidate is printed twice.
  const printed = pathsIn(await run("find", [".", "-print0", ...CANDIDATES, "-print0"], at));
  const isRepeat = (path: string, index: number): boolean => path === printed[index - 1];
  return { all: printed.filter((path, index) => !isRepeat(path, index)), candidates: printed.filter(isRepeat) };
}

/** Where a link must lead in the copy, if it leads to `destination` at `path` in the original. */
export function linkDestination(copy: Copy, path: string, destination: string, moves: readonly Move[]): string {
  if (isAbsolute(destination)) return movePath(moves, destination);
  const fromRoot = normalize(join(dirname(join(copy.path, path)), destination));
  // Of an original outside the checkout, only it was copied, and not its neighbours.
  const staysInside =
    isAbsolute(copy.label) || isBehindLink(copy, path) ? isInside(fromRoot, copy.path) : !isInside(fromRoot, "..");
  return staysInside ? destination : movePath(moves, originalDestination(copy, path, destination));
}

function isBehindLink({ from }: Copy, path: string): boolean {
  return path !== "" && statOf(from)?.isSymbolicLink() === true;
}

function originalDestination(copy: Copy, path: string, destination: string): string {
  const { original } = copy;
  if (isBehindLink(copy, path)) return resolve(realPathOf(copy.from), dirname(path), destination);
  return resolve(realPathOf(original.root), dirname(join(original.path, path)), destination);
}

async function relocateLink(copy: Copy, path: string, link: string, moves: readonly Move[]): Promise<void> {
  const destination = await readlink(link);
  let moved = linkDestination(copy, path, destination, moves);
  if (/(^|\/)bin\/(python|pypy)[^/]*$/.test(path) && isEnvironment(join(link, "../.."))) {
    // The base interpreter stays where it is: under a repository at ~ it may lie in the checkout, and not be copied.
    const original = originalDestination(copy, path, destination);
    if (!isInside(movePath(moves, dirname(original)), copy.to)) moved = original;
  }
  if (moved !== destination) await replace(link, (next) => symlink(moved, next));
}

/** Replaces by rename, so that a kill leaves the old or the new file, and hard links to the old one are unchanged. */
async function replace(path: string, make: (next: string) => Promise<void>): Promise<void> {
  const next = join(dirname(path), `.fabro-${basename(path)}`);
  await rm(next, { force: true });
  await make(next);
  await rename(next, path);
}

const ifScript: Rewrite = (text, moves) => (text.startsWith("#!") ? rewriteScript(text, moves) : text);

export async function rewriteFile(file: string, rewrite: Rewrite, moves: readonly Move[]): Promise<void> {
  const stats = statOf(file);
  if (!stats?.isFile() || stats.size > MAX_SCRIPT_BYTES) return;
  const bytes = await readFile(file);
  // From the first byte that is not UTF-8 the file is kept as it is: a script may end in an archive.
  const [text = ""] = bytes.toString().split("\uFFFD", 1);
  const rewritten = rewrite(text, moves);
  if (rewritten === text) return;
  await replace(file, async (next) => {
    await writeFile(next, [rewritten, bytes.subarray(Buffer.byteLength(text))], { flag: "wx" });
    await chmod(next, stats.mode);
    // In an adopted copy, a later mtime would count as the run's edit.
    await utimes(next, stats.atimeMs / 1000, stats.mtimeMs / 1000);
  });
}

/** The path at which the environment was made. It may have been renamed since, or copied from another checkout. */
function recordedPrefix(prefix: string): string | undefined {
  const activate = statOf(join(prefix, "bin"))?.isDirectory() ? textOf(join(prefix, "bin/activate")) : "";
  const word = /^\s*(?:export )?VIRTUAL_ENV=(["']?\/.+)$/m.exec(activate)?.[1];
  return word?.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3");
}

async function relocatePython(prefix: string, finalPrefix: string, general: readonly Move[]): Promise<void> {
  const recorded = recordedPrefix(prefix);
  const moves = [
    ...(recorded ? [{ from: recorded, to: finalPrefix }] : []),
    ...general,
    // An install may name the checkout through a symlink, so map its paths by their real paths too.
    ...editablesOf(prefix).map(({ path }) => ({ from: path, to: movePath(general, path) })),
  ];
  await rewriteFile(join(prefix, "pyvenv.cfg"), rewriteVenvConfig, moves);
  for (const { name } of entriesOf(join(prefix, "bin"))) {
    const activation = /\.(py|xsh)$/.test(name) ? rewritePython : rewriteShell;
    await rewriteFile(join(prefix, "bin", name), /^activate($|\.|_this)/.test(name) ? activation : ifScript, moves);
  }
  for (const site of sitesOf(prefix)) {
    for (const { name } of entriesOf(site)) {
      if (PATH_FILE.test(name)) await rewriteFile(join(site, name), rewritePathFile, moves);
      else if (IMPORT_HOOK.test(name)) await rewriteFile(join(site, name), rewritePython, moves);
    }
    for (const info of subdirectoriesOf(site, /\.dist-info$/)) {
      await rewriteFile(join(info, "direct_url.json"), rewriteFileUrls, moves);
    }
    // Python trusts compiled code for as long as its source has the same mtime and size.
    for (const { name } of entriesOf(join(site, "__pycache__"))) {
      if (IMPORT_HOOK.test(name.replace(/\..*/, ".py"))) await rm(join(site, "__pycache__", name), { force: true });
    }
  }
}

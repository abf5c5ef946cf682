// A diff as a list of files, each with its counts and its patch.
import type { Repo } from "./repo.ts";
import { parseRawDiff, type TreeChange } from "./trees.ts";

/** Past these, the remaining files are listed without a patch. */
const MAX_FILES = 3000;
const MAX_LINES = 200_000;
const MAX_LINES_OF_FILE = 30_000;
/** Git takes a larger file for binary, and does not read it. */
const CONFIG = ["core.bigFileThreshold=16m"];

export interface TreePair {
  /** Empty, or a submodule's path and a slash. */
  prefix: string;
  repo: Repo;
  base: string;
  tree: string;
  /** Compares only these. */
  paths?: readonly string[];
}

export interface FilePatch extends TreeChange {
  additions: number;
  deletions: number;
  isBinary: boolean;
  /** Undefined if it is past the limits. A file that changed its type has two sections, one to delete and one to add. */
  sections?: string[];
}

function diffTree({ repo, base, tree, paths = [] }: TreePair, flags: readonly string[]): Promise<Buffer> {
  const pathspecs = paths.map((path) => `:(literal)${path}`);
  return repo.bytes(["diff-tree", "-r", "--find-renames", ...flags, base, tree, "--", ...pathspecs], {
    config: CONFIG,
  });
}

/** The files as `fabro diff` pairs them, without their patches. */
export async function countChanges(pair: TreePair): Promise<FilePatch[]> {
  const fields = (await diffTree(pair, ["-z", "--raw", "--numstat"])).toString().split("\0");
  const { changes, end } = parseRawDiff(fields);
  let at = end;
  return changes.map((change) => {
    const [added, deleted] = (fields[at] ?? "").split("\t");
    at += change.from === change.path ? 1 : 3;
    return { ...change, additions: Number(added) || 0, deletions: Number(deleted) || 0, isBinary: added === "-" };
  });
}

async function withPatches(pair: TreePair, files: readonly FilePatch[]): Promise<FilePatch[]> {
  const prefixes = [`--src-prefix=a/${pair.prefix}`, `--dst-prefix=b/${pair.prefix}`];
  // Not a multiline regular expression, for which a carriage return in a file would start a line too.
  const sections = (await diffTree(pair, ["--patch", ...prefixes])).toString().split(/(?<=\n)(?=diff --git )/);
  let at = 0;
  return files.map((file) => {
    const { before, after } = file;
    const count = before && after && before.mode.slice(0, 3) !== after.mode.slice(0, 3) ? 2 : 1;
    at += count;
    return { ...file, sections: sections.slice(at - count, at) };
  });
}

/** `files` are some or all of what `countChanges` gave for the pair, which has `total` of them. */
export async function addPatches(pair: TreePair, files: readonly FilePatch[], total: number): Promise<FilePatch[]> {
  let lines = 0;
  const fitting = files
    .filter(({ additions, deletions }) => {
      if (additions + deletions > Math.min(MAX_LINES_OF_FILE, MAX_LINES - lines)) return false;
      lines += additions + deletions;
      return true;
    })
    .slice(0, MAX_FILES);
  if (fitting.length === 0) return [...files];
  if (fitting.length === total) return withPatches(pair, files);
  const part = { ...pair, paths: [...new Set(fitting.flatMap(({ from, path }) => [from, path]))] };
  const patched = new Map((await withPatches(part, await countChanges(part))).map((file) => [file.path, file]));
  return files.map((file) => patched.get(file.path) ?? file);
}

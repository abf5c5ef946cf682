// Reading and building git trees and indexes, with no working tree involved.
import { cpSync, existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { withScratch } from "./files.ts";
import { asList, type Repo } from "./repo.ts";

export const GITLINK = "160000";
export const SYMLINK = "120000";
export const EXECUTABLE = "100755";

export interface Entry {
  mode: string;
  sha: string;
}

/** A path with no entry is removed. */
export type Edits = Map<string, Entry | undefined>;

export interface IndexEntry extends Entry {
  /** Marked skip-worktree, as a file outside a sparse checkout is. */
  isSkipped: boolean;
}

/** `from` and `path` differ only for a rename. An added file has no `before`, and a deleted one no `after`. */
export interface TreeChange {
  from: string;
  path: string;
  before?: Entry;
  after?: Entry;
}

export const isSame = (a?: Entry, b?: Entry): boolean => a?.mode === b?.mode && a?.sha === b?.sha;
export const isRegular = (entry?: Entry): entry is Entry => entry?.mode.startsWith("100") === true;

/** Calls `work` with a temporary index. Starting from a copy of `source` spares git from rereading every file. */
export function withOwnIndex<Result>(
  repo: Repo,
  source: string | undefined,
  work: (repo: Repo, index: string) => Promise<Result>,
): Promise<Result> {
  return withScratch(tmpdir(), (scratch) => {
    const index = join(scratch, "index");
    // Keep the mtime: git compares it with each file's to decide whether its cached stat data is still valid.
    if (source && existsSync(source)) cpSync(source, index, { preserveTimestamps: true });
    return work(repo.using({ GIT_INDEX_FILE: index }), index);
  });
}

/** For a file with a conflict, returns only one side. */
export async function readIndex(repo: Repo): Promise<Map<string, IndexEntry>> {
  const lines = await repo.list(["ls-files", "-z", "-v", "--stage"], { config: ["core.sparseCheckout=false"] });
  return new Map(
    lines.map((line) => {
      const [, tag = "", mode = "", sha = "", path = ""] = /^(\S) (\d+) (\w+) \d\t(.*)$/s.exec(line) ?? [];
      return [path, { mode, sha, isSkipped: tag.toUpperCase() === "S" }];
    }),
  );
}

/** Runs `update-index` with `flags` on each path. */
export async function updateIndex(repo: Repo, flags: string, paths: readonly string[]): Promise<void> {
  if (paths.length === 0) return;
  const options = { input: asList(paths), config: ["core.sparseCheckout=false"] };
  await repo.text(["update-index", "-z", ...flags.split(" "), "--stdin"], options);
}

export async function editIndex(repo: Repo, edits: Edits): Promise<void> {
  const removed = [...edits].flatMap(([path, entry]) => (entry ? [] : path));
  await updateIndex(repo, "--force-remove", removed);
  const lines = [...edits].flatMap(([path, entry]) => (entry ? `${entry.mode} ${entry.sha}\t${path}` : []));
  if (lines.length > 0) await repo.text(["update-index", "-z", "--index-info"], { input: asList(lines) });
}

/** `treeish` with some paths changed. With no `treeish` it starts from nothing. */
export async function editTree(repo: Repo, treeish: string | undefined, edits: Edits): Promise<string> {
  if (treeish && edits.size === 0) return repo.text(["rev-parse", `${treeish}^{tree}`]);
  return withOwnIndex(repo, undefined, async (own) => {
    if (treeish) await own.text(["read-tree", treeish], { config: ["core.sparseCheckout=false"] });
    await editIndex(own, edits);
    // A partial clone would otherwise download every file that it lacks.
    return own.text(["write-tree", "--missing-ok"]);
  });
}

/** Reads the fields of `diff-tree -z --raw`. `end` is where any other format's output starts. */
export function parseRawDiff(fields: readonly string[]): { changes: TreeChange[]; end: number } {
  const entry = (mode = "", sha = ""): Entry | undefined => (Number(mode) === 0 ? undefined : { mode, sha });
  const changes: TreeChange[] = [];
  let at = 0;
  while (fields[at]?.startsWith(":")) {
    const [oldMode, newMode, oldSha, newSha, status = ""] = (fields[at++] ?? "").slice(1).split(" ");
    const source = fields[at++] ?? "";
    const path = status.startsWith("R") ? (fields[at++] ?? "") : source;
    changes.push({ from: source, path, before: entry(oldMode, oldSha), after: entry(newMode, newSha) });
  }
  return { changes, end: at };
}

export async function changesBetween(repo: Repo, from: string, to: string, withRenames = false): Promise<TreeChange[]> {
  const flags = withRenames ? ["--find-renames", "--no-rename-empty"] : ["--no-renames"];
  const fields = await repo.list(["diff-tree", "-r", "-z", "--raw", "--ignore-submodules=none", ...flags, from, to]);
  return parseRawDiff(fields).changes;
}

export async function filesOfTree(repo: Repo, treeish: string): Promise<Set<string>> {
  return new Set(await repo.list(["ls-tree", "-r", "-z", "--name-only", "--full-tree", treeish]));
}

/** The directories of a tree. A submodule or nested repository has `link`, the commit that it is at. */
export async function directoriesIn(repo: Repo, treeish: string): Promise<{ path: string; link?: string }[]> {
  const entries = await repo.list(["ls-tree", "-r", "-d", "-z", "--full-tree", treeish]);
  return entries.map((entry) => {
    const [, type, sha, path = ""] = /^\d+ (\w+) (\w+)\t(.*)$/s.exec(entry) ?? [];
    return { path, link: type === "commit" ? sha : undefined };
  });
}

/** The submodules and nested repositories of a tree. */
export async function gitlinksIn(repo: Repo, treeish: string): Promise<{ path: string; sha: string }[]> {
  return (await directoriesIn(repo, treeish)).flatMap(({ path, link }) => (link ? [{ path, sha: link }] : []));
}

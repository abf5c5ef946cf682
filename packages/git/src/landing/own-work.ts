// Separates a run's own work from what it started with: the user's uncommitted files, and commits that they have not pushed.
import { basename, extname } from "node:path";
import type { RunSummary } from "@fabro/protocol";
import { committedPartOf } from "../base/work-base.ts";
import { mergeTrees } from "../merge-trees.ts";
import { runRef } from "../refs.ts";
import type { Repo } from "../repo.ts";
import { changesBetween, type Edits, editTree } from "../trees.ts";

/** Arguments of `rev-list`. A run's branch does not count, since it holds the uncommitted files. */
const branchesOn = (remote: string): string[] => ["--exclude=*/fabro/run/*", `--remotes=${remote}`];
const COMMITTED = ["--exclude=fabro/run/*", "--branches", "--tags", ...branchesOn("*")];

/** The newest of `commit` and its ancestors that `refs` reach. Of several, one that `target` has. */
async function newestAmong(repo: Repo, commit: string, refs: string[], target?: string): Promise<string | undefined> {
  const lines = await repo.lines([
    "rev-list",
    "--boundary",
    commit,
    "--not",
    ...refs,
    ...(target ? [target] : []),
    "--",
  ]);
  if (lines.length === 0) return commit;
  const boundary = lines.filter((line) => line.startsWith("-")).map((line) => line.slice(1));
  const newest = boundary.length > 1 ? await repo.lines(["merge-base", "--independent", ...boundary]) : boundary;
  for (const each of target ? newest : []) if (target && (await repo.isAncestor(each, target))) return each;
  return newest[0];
}

/** The commits that the work could go on top of: the newest that is published, and the newest that the user has. */
export async function parentsFor(
  repo: Repo,
  base: string,
  { target, remotes, earlier }: { target?: string; remotes: readonly string[]; earlier?: { commit: string } },
): Promise<{ pushed?: string; committed: string }> {
  const part = await committedPartOf(repo, base);
  const committed = (await newestAmong(repo, part, [...COMMITTED, "HEAD"], target)) ?? part;
  return {
    pushed: await newestAmong(
      repo,
      part,
      [...remotes.flatMap(branchesOn), ...(earlier ? [earlier.commit] : [])],
      target,
    ),
    committed,
  };
}

/** What the work is the difference from. For a run that started from another's branch, it includes that run's work. */
export async function startOfWork(repo: Repo, { git }: RunSummary, base: string): Promise<string> {
  if (!git?.base_branch?.startsWith("fabro/run/")) return base;
  const [oldest] = await repo.lines([
    "rev-list",
    "--reverse",
    "--first-parent",
    git.base_sha,
    "--not",
    ...COMMITTED,
    "--",
  ]);
  // Ids sort by time, so this is the first run of the chain.
  const [first] = oldest
    ? await repo.lines(["for-each-ref", "--format=%(refname)", `--contains=${oldest}`, "refs/heads/fabro/run"])
    : [];
  const start = first && (await repo.resolve(runRef("bases", first)));
  return start ? (await mergeTrees(repo, git.base_sha, base, start)).tree : base;
}

export async function addedLines(repo: Repo, from: string, to: string): Promise<string> {
  const patch = await repo.text(["diff-tree", "-r", "--patch", "--unified=0", "--text", "--find-renames", from, to]);
  return patch.match(/^\+(?!\+\+ ).*/gm)?.join("\n") ?? "";
}

/** Whether code names the file, or imports it without its extension. */
export function refersTo(code: string, path: string): boolean {
  const escaped = (text: string): string => text.replace(/[^\w]/g, "\\$&");
  const isIndex = /\/(?:index|__init__|mod)\.\w+$/.test(path);
  const stem = escaped(isIndex ? (path.split("/").at(-2) ?? "") : basename(path, extname(path)));
  const named = `(?<![\\w.-])${escaped(isIndex || !extname(path) ? path : basename(path))}(?![\\w-])`;
  const imported = /\.(?:[cm]?[jt]sx?|vue|svelte|py|rb|rs)$/.test(path)
    ? [`/${stem}(?:\\.[cm]?js)?["'\`]`, `^\\+\\s*(?:from|import|(?:pub )?mod)\\s+(?:[\\w.]*\\.)?${stem}(?:[\\s;,]|$)`]
    : [];
  return new RegExp([named, ...imported].join("|"), "m").test(code);
}

/**
 * `parent` with the changes from `from` to `tree`. `needed` are the files whose other changes that work depends on:
 * it touches their lines, or refers to a file that `parent` lacks. The result has those files whole.
 */
export async function workOn(
  repo: Repo,
  parent: string,
  { from, tree }: { from: string; tree: string },
): Promise<{ tree: string; needed: string[] }> {
  const merge = await mergeTrees(repo, from, parent, tree);
  const missing = await changesBetween(repo, merge.tree, tree);
  const inParent = new Set(await repo.changedPaths(from, parent));
  const code = missing.length > 0 ? await addedLines(repo, from, tree) : "";
  const needed = missing.filter(
    ({ path, before }) => merge.conflicts.includes(path) || (!before && inParent.has(path) && refersTo(code, path)),
  );
  const edits: Edits = new Map(needed.map(({ path, after }) => [path, after]));
  return { tree: await editTree(repo, merge.tree, edits), needed: [...new Set([...merge.conflicts, ...edits.keys()])] };
}

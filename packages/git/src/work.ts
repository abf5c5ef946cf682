import { existsSync } from "node:fs";
import { join } from "node:path";
import type { RunSummary } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { shortId } from "@fabro/protocol/ids";
import { isRepository } from "./files.ts";
import { Repo } from "./repo.ts";
import { gitlinksIn, withOwnIndex } from "./snapshot.ts";
import { stageAll, unstagedIn } from "./staging.ts";
import { SUBMODULE_BASE } from "./submodules.ts";

/** A run's work in one repository: its own, or a submodule. */
export interface Work {
  /** Empty, or the submodule's path and a slash. */
  prefix: string;
  repo: Repo;
  base: string;
  /** The tree of its files now. */
  tree: string;
  /** The paths that are not ignored, and that `tree` does not have as they are. */
  unstaged: string[];
}

async function ownWork(repo: Repo, base: string, prefix: string, excludeGlobs?: readonly string[]): Promise<Work> {
  return withOwnIndex(repo, "copy", async (env) => {
    const tree = await stageAll(repo, env, excludeGlobs);
    return { prefix, repo, base, tree, unstaged: await unstagedIn(repo, env) };
  });
}

/** The work in a worktree that we made, and then in each of its submodules. */
export async function workIn(repo: Repo, base: string, prefix = "", excludeGlobs?: readonly string[]): Promise<Work[]> {
  const work = await ownWork(repo, base, prefix, excludeGlobs);
  const found = [work];
  for (const { path, sha } of await gitlinksIn(repo, work.tree)) {
    const clone = repo.at(join(repo.directory, path));
    if (!isRepository(clone.directory)) continue;
    // One that the run checked out itself started at the commit that the base links to, if it links to any.
    const cloneBase =
      (await clone.resolve(SUBMODULE_BASE)) ??
      (await clone.resolve(`${(await repo.resolve(`${base}:${path}`)) ?? sha}^{commit}`));
    found.push(...(await workIn(clone, cloneBase ?? sha, `${prefix}${path}/`)));
  }
  return found;
}

export async function hasChanged({ repo, base, tree }: Work): Promise<boolean> {
  return (await repo.resolve(`${base}^{tree}`)) !== tree;
}

/** What a run has done so far, committed or not. It can be read at any moment, and changes nothing. */
export async function workOf(run: RunSummary, env: NodeJS.ProcessEnv): Promise<Work[]> {
  const { git, workspace, repository_root: root } = run;
  if (!git || root === null) {
    const why = run.dry_run ? "was a dry run" : `worked in ${run.source_directory}, which is not in a git repository`;
    throw new FabroError("no_workspace", `Run ${shortId(run.run_id)} ${why}, so its changes are not tracked.`);
  }
  const checkout = new Repo(root, env);
  if (!workspace) return [await ownWork(checkout, git.base_sha, "", run.exclude_globs)];
  if (run.workspace_ready && existsSync(workspace.directory))
    return workIn(checkout.at(workspace.directory), git.base_sha, "", run.exclude_globs);
  // The worktree is yet to be made, or someone has deleted it.
  const tip = (await checkout.resolve(`refs/heads/${workspace.branch}`)) ?? git.start_sha ?? git.base_sha;
  const tree = await checkout.text(["rev-parse", `${tip}^{tree}`]);
  return [{ prefix: "", repo: checkout, base: git.base_sha, tree, unstaged: [] }];
}

/** A patch that `git apply` takes, or with `--stat` among `flags` its summary. */
export async function diffOf(
  works: readonly Work[],
  flags: readonly string[] = ["--patch", "--binary"],
): Promise<Buffer> {
  const diff = ({ prefix, repo, base, tree }: Work): Promise<Buffer> =>
    repo.bytes([
      "diff-tree",
      "-r",
      "--find-renames",
      ...flags,
      `--src-prefix=a/${prefix}`,
      `--dst-prefix=b/${prefix}`,
      base,
      tree,
    ]);
  return Buffer.concat(await Promise.all(works.map(diff)));
}

export interface ChangedFile {
  work: Work;
  /** Within its repository. */
  path: string;
  change: "added" | "deleted" | "modified";
}

export async function filesIn(works: readonly Work[]): Promise<ChangedFile[]> {
  const files: ChangedFile[] = [];
  for (const work of works) {
    const fields = await work.repo.list([
      "diff-tree",
      "-r",
      "-z",
      "--name-status",
      "--no-renames",
      "--ignore-submodules",
      work.base,
      work.tree,
    ]);
    for (let index = 0; index < fields.length; index += 2) {
      const change = fields[index] === "A" ? "added" : fields[index] === "D" ? "deleted" : "modified";
      files.push({ work, path: fields[index + 1] ?? "", change });
    }
  }
  return files;
}

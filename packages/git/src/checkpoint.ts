import { existsSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import type { RunSettings } from "@fabro/protocol/spec";
import type { Repo } from "./repo.ts";
import { stageAll, treeOf } from "./snapshot.ts";

const UNFINISHED_OPERATIONS = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/** Commits the worktree's files to the run's branch if they have changed, and returns its tip. Doing it twice does no more. */
export async function commitCheckpoint(
  repo: Repo,
  branch: string,
  message: string,
  settings: RunSettings,
): Promise<string> {
  const ref = `refs/heads/${branch}`;
  const [facts, current] = await Promise.all([
    repo.text(["rev-parse", ref, `${ref}^{tree}`, "--absolute-git-dir"]),
    repo.branch(),
  ]);
  const [tip = "", tipTree, gitDirectory = ""] = facts.split("\n");
  // One stage may start a merge for the next to finish, and staging its files would mark the conflicts as resolved.
  if (UNFINISHED_OPERATIONS.some((name) => existsSync(join(gitDirectory, name)))) return tip;
  // If a stage has switched to a branch of its own, that branch and its index are left alone.
  const tree = await (current === branch
    ? stageAll(repo, {}, settings.exclude_globs)
    : treeOf(repo, settings.exclude_globs));
  if (tree === tipTree) return tip;
  const commit = await repo.commit(tree, tip, message, settings.git_author);
  await repo.text(["update-ref", ref, commit, tip]);
  return commit;
}

/** Only for a worktree whose last worker, and all that it started, is known to be gone. */
export async function clearStaleLocks(repo: Repo, branch: string | undefined): Promise<void> {
  const locks = ["index.lock", "HEAD.lock", ...(branch ? [`refs/heads/${branch}.lock`] : [])];
  const paths = await repo.text(["rev-parse", ...locks.flatMap((lock) => ["--git-path", lock])]);
  for (const path of paths.split("\n")) rmSync(resolve(repo.directory, path), { force: true });
}

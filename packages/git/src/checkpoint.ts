import { existsSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import type { RunSettings } from "@fabro/protocol/spec";
import type { Repo } from "./repo.ts";
import { treeOf } from "./snapshot.ts";
import { stageAll } from "./staging.ts";

const UNFINISHED_OPERATIONS = Object.entries({
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
});

/**
 * Commits the worktree's files to the run's branch if they have changed, and returns its tip. Doing it twice does no more.
 * `unfinished` is the git operation that kept it from committing.
 */
export async function commitCheckpoint(
  repo: Repo,
  branch: string,
  message: string,
  settings: RunSettings,
): Promise<{ sha: string; unfinished?: string }> {
  const ref = `refs/heads/${branch}`;
  const [facts, current] = await Promise.all([
    repo.text(["rev-parse", ref, `${ref}^{tree}`, "--absolute-git-dir"]),
    repo.branch(),
  ]);
  const [tip = "", tipTree, gitDirectory = ""] = facts.split("\n");
  // One stage may start a merge for the next to finish. Staging would mark its conflicts as resolved,
  // and even a commit from another index would move the branch, which `--abort` goes back to.
  const [, unfinished] = UNFINISHED_OPERATIONS.find(([name]) => existsSync(join(gitDirectory, name))) ?? [];
  if (unfinished) return { sha: tip, unfinished };
  // If a stage has switched to a branch of its own, that branch and its index are left alone.
  const tree = await (current === branch
    ? stageAll(repo, {}, settings.exclude_globs)
    : treeOf(repo, settings.exclude_globs));
  if (tree === tipTree) return { sha: tip };
  const commit = await repo.commit(tree, tip, message, settings.git_author);
  await repo.text(["update-ref", ref, commit, tip]);
  return { sha: commit };
}

/** Only for a worktree whose last worker, and all that it started, is known to be gone. */
export async function clearStaleLocks(repo: Repo, branch: string | undefined): Promise<void> {
  const locks = ["index.lock", "HEAD.lock", ...(branch ? [`refs/heads/${branch}.lock`] : [])];
  const paths = await repo.text(["rev-parse", ...locks.flatMap((lock) => ["--git-path", lock])]);
  for (const path of paths.split("\n")) rmSync(resolve(repo.directory, path), { force: true });
}

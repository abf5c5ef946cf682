import { messageOf, type RunSettings } from "@fabro/protocol";
import { baseOfSnapshot, stateWith, withSecretFiles } from "../base/snapshot-base.ts";
import { committedPartOf, runCommitsOf } from "../base/work-base.ts";
import { publishCheckpoint } from "../refs.ts";
import { editIndex } from "../trees.ts";
import { importLfsFiles } from "./lfs.ts";
import { runGitDirectory } from "./run-repository.ts";
import { clearLocks, copyIndex, writeIndex, writeRefs } from "./run-repository-edits.ts";
import { SecretFilter } from "./secret-files.ts";
import { withSnapshot } from "./snapshot.ts";
import type { Workspace } from "./workspace.ts";

export interface Checkpoint {
  sha: string;
  /** The files of the run's own work so far. */
  workFiles: string[];
  /** The files that were left out, since they have gained a secret. */
  secretFiles?: string[];
  /** The `secretFiles` that are still part of the run's work. */
  withheld?: string[];
  /** The unfinished git operation, such as a merge, that prevented the commit. */
  unfinished?: string;
  /** Why the user's copy of the run's branch was left where it is. */
  obstacle?: string;
}

/**
 * Commits the workspace's files if they have changed, and publishes the commit to the user's repository. Idempotent.
 * Call only while none of the run's commands is running.
 */
export async function commitCheckpoint(
  workspace: Workspace,
  message: string,
  settings: RunSettings,
  secrets: readonly string[],
): Promise<Checkpoint> {
  const gitDirectory = await runGitDirectory(workspace);
  if (gitDirectory) clearLocks(gitDirectory);
  const last = workspace.lastCheckpoint();
  const checkpoint = await withSnapshot(workspace, settings.exclude_globs, async (snapshot): Promise<Checkpoint> => {
    const { tree, run, addedByRun, staged, index } = snapshot;
    const state = await stateWith(workspace, run);
    const { untracked, ...workBase } = await baseOfSnapshot(workspace, snapshot);
    const workFiles = await staged.changedPaths(await withSecretFiles(workspace, workBase.base, tree), tree);
    // One stage may start a merge for the next to finish, and a commit would hold its conflict markers.
    if (run?.unfinished) return { sha: last, workFiles, unfinished: run.unfinished };
    const branch = `refs/heads/${workspace.branch}`;
    // If a stage has switched to a branch of its own, that branch and its index are left alone.
    const isOnBranch = run?.branch === branch && run.head !== undefined && !gitDirectory?.has("reftable");
    const tip = run?.head && (isOnBranch || run.head !== state.lastHead) ? run.head : last;
    const filter = new SecretFilter(staged, secrets, await committedPartOf(staged, workBase.base));
    const parent = await filter.history(tip, [state.base, ...state.checkpoints, ...state.userCommits]);
    const edits = await filter.editsFor(tree, parent);
    await editIndex(staged, edits);
    const committed = edits.size > 0 ? await staged.text(["write-tree", "--missing-ok"]) : tree;
    const isUnchanged = committed === (await staged.resolve(`${parent}^{tree}`));
    const sha = isUnchanged ? parent : await staged.commit(committed, [parent], message, settings.git_author);

    const tips = [
      sha,
      ...[...(run?.refs ?? [])].flatMap(([name, tip]) =>
        name.startsWith("refs/heads/") && tip !== state.refs[name] ? tip : [],
      ),
    ];
    const runCommits = await runCommitsOf(staged, state, tips);
    const checkpoints = sha === last ? state.checkpoints : [...state.checkpoints, sha];
    workspace.updateState({
      checkpoints,
      lastHead: isOnBranch ? sha : run?.head,
      workBases: { ...state.workBases, [sha]: workBase },
      userCommits: state.userCommits,
      runCommits,
      addedByRun,
      nowIgnored: [...new Set([...state.nowIgnored, ...snapshot.nowIgnored, ...untracked])],
    });
    copyIndex(index, workspace.index);
    if (gitDirectory && isOnBranch) {
      if (sha !== run.head) writeRefs(gitDirectory, new Map([[branch, sha]]));
      writeIndex(gitDirectory, index);
    }
    // The user's own files with a secret are left out too, but are reported only if the run has changed them.
    const withheld = workFiles.filter((path) => edits.has(path));
    const secretFiles = [...filter.paths].filter((path) => !edits.has(path) || withheld.includes(path));
    return { sha, workFiles, secretFiles, withheld };
  });
  const { lfs } = workspace.readState();
  if (gitDirectory && lfs) importLfsFiles(gitDirectory, lfs);
  // The store has the commit, so the run can go on whatever state the user's repository is in.
  return { ...checkpoint, obstacle: await publishCheckpoint(workspace).catch(messageOf) };
}

import { existsSync } from "node:fs";
import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { withCopiedCommits } from "./base/copied-commits.ts";
import { baseOfSnapshot, withSecretFiles } from "./base/snapshot-base.ts";
import { type WorkBase, workBaseOf } from "./base/work-base.ts";
import { withCheckoutStaged } from "./checkout.ts";
import { historyInCheckout, readRunBranch } from "./refs.ts";
import { Repo } from "./repo.ts";
import { unstagedIn } from "./staging.ts";
import { changesBetween, GITLINK } from "./trees.ts";
import { restorePrivateDirectory, submodulesOf } from "./workspace/restore.ts";
import type { RunRepository } from "./workspace/run-repository.ts";
import { withSnapshot } from "./workspace/snapshot.ts";
import { Workspace } from "./workspace/workspace.ts";

/** A run's work in one repository, its own or a submodule: the difference between `base` and `tree`. */
export interface Work extends WorkBase {
  /** Empty, or the submodule's path and a slash. */
  prefix: string;
  /** Has the objects of both `base` and `tree`. */
  repo: Repo;
  /** The tree of its files now. */
  tree: string;
  /** The paths that are not ignored, yet are missing from `tree` or differ from it. */
  unstaged: string[];
  /** The files that were part of the work, or of its base, until the run ignored them. */
  nowIgnored: string[];
  /** Undefined if the work exists only in the user's repository. */
  workspace?: Workspace;
  run?: RunRepository;
}

/** The work in a working tree of a run, and then in each of its submodules. */
export async function workIn(workspace: Workspace, excludeGlobs?: readonly string[]): Promise<Work[]> {
  const { prefix, history: repo } = workspace;
  const work = await withSnapshot(workspace, excludeGlobs, async (snapshot): Promise<Work> => {
    const { tree, run, staged } = snapshot;
    const [{ untracked, ...base }, unstaged] = await Promise.all([
      baseOfSnapshot(workspace, snapshot),
      unstagedIn(staged),
    ]);
    const nowIgnored = [...new Set([...workspace.readState().nowIgnored, ...snapshot.nowIgnored, ...untracked])];
    if (prefix === "" && run?.head)
      base.base = await withCopiedCommits(workspace, { base: base.base, tree, head: run.head });
    base.base = await withSecretFiles(workspace, base.base, tree);
    return { prefix, repo, ...base, tree, unstaged, nowIgnored, workspace, run };
  });
  const found = [work];
  for (const inner of await submodulesOf(workspace, work.tree, work.base)) found.push(...(await workIn(inner)));
  return found;
}

export async function hasChanged({ repo, base, tree }: Work): Promise<boolean> {
  return (await repo.resolve(`${base}^{tree}`)) !== tree;
}

export function workspaceOf(
  { workspace, repository_root: root }: RunSummary,
  env: NodeJS.ProcessEnv,
): Workspace | undefined {
  return workspace && root !== null ? Workspace.at(workspace.directory, root, env) : undefined;
}

/** The base commit to diff a checkpoint against, if one was recorded. */
export function workBaseAt(run: RunSummary, checkpoint: string, env: NodeJS.ProcessEnv): string | undefined {
  const workspace = workspaceOf(run, env);
  return workspace?.hasState ? workspace.readState().workBases[checkpoint]?.base : undefined;
}

/** What a run has done so far, committed or not. Safe to call at any moment: it changes none of the run's files. */
export async function workOf(run: RunSummary, env: NodeJS.ProcessEnv): Promise<Work[]> {
  const { git, repository_root: root, exclude_globs: excludeGlobs } = run;
  if (!git || root === null) {
    const why = run.dry_run ? "was a dry run" : `worked in ${run.source_directory}, which is not in a git repository`;
    throw new FabroError("no_workspace", `Run ${shortId(run.run_id)} ${why}, so its changes are not tracked.`);
  }
  const checkout = new Repo(root, env);
  const workspace = workspaceOf(run, env);
  if (!workspace) {
    const tree = await withCheckoutStaged(
      checkout,
      { start: run.source_directory, excludeGlobs },
      async (_, tree) => tree,
    );
    return [
      { prefix: "", repo: checkout, base: git.base_sha, taken: [], swept: [], tree, unstaged: [], nowIgnored: [] },
    ];
  }
  if (run.workspace_ready && existsSync(workspace.directory)) {
    await restorePrivateDirectory(workspace, git);
    return workIn(workspace, excludeGlobs);
  }

  // The workspace is yet to be made, or someone has deleted it.
  const isRecorded = run.workspace_ready && workspace.hasState;
  const tip = isRecorded ? workspace.lastCheckpoint() : (await readRunBranch(checkout, workspace.branch)).checkpoint;
  if (tip === undefined && run.workspace_ready) {
    const gone = `The workspace of run ${shortId(run.run_id)} and its branch ${workspace.branch} have both been deleted`;
    throw new FabroError("no_workspace", `${gone}, so its changes cannot be read.`);
  }
  const head = tip ?? git.start_sha ?? git.base_sha;
  const repo = isRecorded ? workspace.history : checkout;
  const history = isRecorded ? workspace.readState() : await historyInCheckout(checkout, workspace.branch, git, head);
  const tree = await repo.text(["rev-parse", `${head}^{tree}`]);
  const base = history.workBases[head] ?? (await workBaseOf(repo, history, [head], tree));
  return [
    { prefix: "", repo, ...base, tree, unstaged: [], nowIgnored: [], workspace: isRecorded ? workspace : undefined },
  ];
}

/** A patch that `git apply` takes, or with `--stat` among `flags` its summary. */
export async function diffOf(
  works: readonly Work[],
  flags: readonly string[] = ["--patch", "--binary"],
  pathspecs: readonly string[] = [],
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
      "--",
      ...pathspecs,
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
    for (const { path, before, after } of await changesBetween(work.repo, work.base, work.tree)) {
      if (before?.mode === GITLINK || after?.mode === GITLINK) continue;
      files.push({ work, path, change: !before ? "added" : after ? "modified" : "deleted" });
    }
  }
  return files;
}

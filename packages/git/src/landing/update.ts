// Brings other people's commits into a run's workspace. Call only while nothing runs there.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { type Conflict, excerpt, FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { baseOfSnapshot } from "../base/snapshot-base.ts";
import { commitBase, committedPartOf } from "../base/work-base.ts";
import { filesWithMarkers, type Labels, mergeWithMarkers, RUNS_SIDE } from "../conflicts.ts";
import { readIfExists, writeAtomic } from "../files.ts";
import { mergeTrees } from "../merge-trees.ts";
import { publishCheckpoint } from "../refs.ts";
import { isMirror } from "../remote/mirror.ts";
import type { Repo } from "../repo.ts";
import { NOT_SPARSE } from "../staging.ts";
import { changesBetween, GITLINK } from "../trees.ts";
import { workspaceOf } from "../work.ts";
import { linkUserObjects } from "../workspace/git-directories.ts";
import { refreshWorkspace } from "../workspace/refresh.ts";
import { reopenWorkspace } from "../workspace/restore.ts";
import { runGitDirectory } from "../workspace/run-repository.ts";
import { writeIndex, writeRefs } from "../workspace/run-repository-edits.ts";
import { type Snapshot, withSnapshot } from "../workspace/snapshot.ts";
import { readUserRepository } from "../workspace/user-repository.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { withStore } from "./shared-objects.ts";

export interface UpdateRequest {
  /** A repeat with the same id finishes that update, or returns its result. */
  id: string;
  /** The commit of the user's repository that the run's base is to include. */
  onto?: string;
  /** What to merge into the files, if that is more than the move of the base. It then counts as the run's work. */
  change?: { from: string; to: string };
  /** Where the changes come from, for the markers and the commit. */
  label: string;
  /** If it is set, a conflict changes nothing, and is thrown with this advice. */
  ifConflicts?: string;
}

export interface UpdateOutcome {
  /** The files that changed in the workspace. */
  files: string[];
  conflicts: Conflict[];
}

/** Saved before any file changes. Merging again after a crash would put markers inside markers. */
interface UpdatePlan extends UpdateOutcome {
  id: string;
  isDone?: boolean;
  /** The merge commit, which becomes the run's HEAD, and the base to diff it against. */
  head: string;
  base: string;
  onto?: string;
  /** The merged files, with what the run had not committed. */
  tree: string;
  isCheckpoint: boolean;
  submodules: [path: string, commit: string][];
}

const planFile = ({ gitDirectory }: Workspace): string => join(gitDirectory, "update.json");

function refuse(message: string): never {
  throw new FabroError("conflict", message);
}

/** Where `onto` parts from `committed`. After a rebase or an amend, the reflog of the user's branch tells. */
async function forkPoint(repo: Repo, committed: string, onto: string, branch: string | undefined): Promise<string> {
  const common = await repo.mergeBase(committed, onto);
  const tip = branch && (await repo.resolve(`${branch}^{commit}`));
  const rewritten =
    branch && tip && (await repo.isAncestor(tip, onto))
      ? await repo.text(["merge-base", "--fork-point", "--", branch, committed], { allow: [1, 128] })
      : "";
  if (rewritten && (!common || (await repo.isAncestor(common, rewritten)))) return rewritten;
  return common ?? repo.emptyTree();
}

/** `base` moved up to `onto`. Where the user's uncommitted changes clash with it, they have been superseded. */
async function movedBase(repo: Repo, run: RunSummary, base: string, onto: string, label: string): Promise<string> {
  const committed = await committedPartOf(repo, base);
  if (await repo.isAncestor(onto, committed)) return base;
  const common = await forkPoint(repo, committed, onto, run.git?.base_branch);
  let moved = onto;
  if (common !== committed) {
    const { tree, conflicts } = await mergeTrees(repo, common, committed, onto);
    if (conflicts.length > 0)
      refuse(
        `The commits that the run builds on conflict with ${label}, in ${excerpt(conflicts.join(", "), 300)}. Merge the two yourself, and update onto the result.`,
      );
    if (tree !== (await repo.treeOf(onto))) moved = await repo.commit(tree, [committed, onto], "merge");
  }
  const { tree } = await mergeTrees(repo, committed, moved, base);
  return tree === (await repo.treeOf(moved)) ? moved : commitBase(repo, tree, moved);
}

/** The checked-out submodules that the update moves. Each must be as the run got it, and have its new commit. */
async function submoduleMoves(workspace: Workspace, from: string, to: string): Promise<UpdatePlan["submodules"]> {
  const moves: UpdatePlan["submodules"] = [];
  for (const { path, after } of await changesBetween(workspace.history, from, to)) {
    const inner = workspace.submodule(path);
    if (after?.mode !== GITLINK || !inner.hasState || !inner.files.has(".git")) continue;
    if (!(await inner.checkout.resolve(`${after.sha}^{commit}`)))
      refuse(`Your checkout lacks the new commit of the submodule ${path}. First run: git submodule update`);
    const given = await inner.history.treeOf(inner.readState().base);
    if (await withSnapshot(inner, undefined, async ({ tree }) => tree !== given))
      refuse(`The run has changed the submodule ${path}, which the update would move. Apply its work with --3way.`);
    linkUserObjects(inner, await readUserRepository(inner.checkout, inner.branch));
    moves.push([path, after.sha]);
  }
  return moves;
}

async function planUpdate(
  run: RunSummary,
  workspace: Workspace,
  snapshot: Snapshot,
  { id, onto, change, label, ifConflicts }: UpdateRequest,
): Promise<UpdatePlan | undefined> {
  const { head, unfinished } = snapshot.run ?? {};
  if (!head || unfinished || (await runGitDirectory(workspace))?.has("reftable"))
    refuse(
      unfinished
        ? `A git ${unfinished} is unfinished in ${workspace.directory}. Have the agent finish or abort it first.`
        : `The run has replaced its repository in ${workspace.directory}. Apply its work with --3way.`,
    );
  const repo = await withStore(workspace);
  const { base: old } = await baseOfSnapshot(workspace, snapshot);
  const base = onto ? await movedBase(repo, run, old, onto, label) : old;
  if (base === old && !change) return undefined;
  const { from, to } = change ?? { from: old, to: base };
  const labels: Labels = [RUNS_SIDE, label];
  const { tree, conflicts } = await mergeWithMarkers(repo, { base: from, ours: snapshot.tree, theirs: to }, labels);
  if (conflicts.length > 0 && ifConflicts)
    refuse(
      `The run's work conflicts with ${label}, in ${excerpt(conflicts.map(({ path }) => path).join(", "), 300)}. ${ifConflicts}`,
    );
  // What the run has not committed stays out of the commit, since it has not been checked for secrets.
  const committed = await mergeWithMarkers(repo, { base: from, ours: head, theirs: to }, labels);
  const message = `fabro(${basename(workspace.root)}): merge ${label}\n`;
  return {
    id,
    head: await repo.commit(committed.tree, [head, base === old ? undefined : onto], message),
    base,
    onto: base === old ? undefined : onto,
    tree,
    isCheckpoint: head === workspace.lastCheckpoint(),
    submodules: await submoduleMoves(workspace, snapshot.tree, tree),
    files: await repo.changedPaths(snapshot.tree, tree),
    conflicts,
  };
}

async function checkOut(workspace: Workspace, files: string, head: string): Promise<void> {
  const gitDirectory = await runGitDirectory(workspace);
  await withSnapshot(workspace, undefined, async ({ staged, index, run }) => {
    await staged.text(["read-tree", "--reset", "-u", files], { config: NOT_SPARSE });
    if (!gitDirectory) return;
    writeIndex(gitDirectory, index);
    if (run?.branch) writeRefs(gitDirectory, new Map([[run.branch, head]]));
    else gitDirectory.write("HEAD", `${head}\n`);
  });
}

/** Safe to repeat. */
async function carryOut(workspace: Workspace, plan: UpdatePlan): Promise<void> {
  const { head, base, onto, tree, isCheckpoint, submodules } = plan;
  const state = workspace.readState();
  const taken = [...(state.workBases[workspace.lastCheckpoint()]?.taken ?? []), ...(onto ? [onto] : [])];
  workspace.updateState({
    workBases: { ...state.workBases, [head]: { base, taken: [...new Set(taken)], swept: [] } },
    userCommits: [...new Set([...state.userCommits, ...taken])],
    runCommits: [...new Set([...state.runCommits, head])],
    ...(isCheckpoint && { checkpoints: [...new Set([...state.checkpoints, head])], lastHead: head }),
  });
  for (const [path, commit] of submodules) {
    const inner = workspace.submodule(path);
    await checkOut(inner, commit, commit);
    const { userCommits } = inner.readState();
    inner.updateState({ base: commit, checkpoints: [commit], userCommits: [...userCommits, commit] });
  }
  await checkOut(workspace, tree, head);
  // As for a checkpoint, the store has the commit whatever state the user's repository is in.
  if (isCheckpoint) await publishCheckpoint(workspace).catch(() => {});
  writeAtomic(planFile(workspace), JSON.stringify({ ...plan, isDone: true }));
}

/** The conflicts also include those of the last update that still have their markers. */
export async function updateWorkspace(
  run: RunSummary,
  env: NodeJS.ProcessEnv,
  request: UpdateRequest,
): Promise<UpdateOutcome> {
  const workspace = workspaceOf(run, env);
  if (!workspace || !run.git || !existsSync(workspace.directory))
    throw new FabroError("no_workspace", `Run ${shortId(run.run_id)} has no workspace to update.`);
  const last: UpdatePlan | undefined = JSON.parse(readIfExists(planFile(workspace))?.toString() ?? "null") ?? undefined;
  if (last && !last.isDone) await carryOut(workspace, last);
  if (last?.id === request.id) return { files: last.files, conflicts: last.conflicts };

  await reopenWorkspace(workspace, run.git);
  // A mirror's refs go to the other machine, which is not to get the user's other branches.
  if (!isMirror(workspace)) await refreshWorkspace(workspace);
  linkUserObjects(workspace, await readUserRepository(workspace.checkout, workspace.branch));
  const [plan, marked] = await withSnapshot(workspace, undefined, async (snapshot) => {
    const paths = last ? await filesWithMarkers(workspace.history, last.base, snapshot.tree) : [];
    const open = last?.conflicts.filter(({ path }) => paths.includes(path)) ?? [];
    return [await planUpdate(run, workspace, snapshot, request), open] as const;
  });
  if (!plan) return { files: [], conflicts: marked };
  plan.conflicts.push(...marked.filter(({ path }) => !plan.conflicts.some((other) => other.path === path)));
  writeAtomic(planFile(workspace), JSON.stringify(plan));
  await carryOut(workspace, plan);
  return { files: plan.files, conflicts: plan.conflicts };
}

import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { excerpt, isEnvFile, isFinished, type RunSummary, shellQuote, shortId } from "@fabro/protocol";
import { checkoutOf, plan, withRunObjects } from "./apply/plan.ts";
import { stateWith } from "./base/snapshot-base.ts";
import { workBaseOf } from "./base/work-base.ts";
import { filesWithMarkers } from "./conflicts.ts";
import { changedCopies } from "./copies/changes.ts";
import { overlaps } from "./copies/paths.ts";
import { isCopy, withParents, withScratch } from "./files.ts";
import { madeByRun } from "./ignored-results.ts";
import { type Leftover, leftoversOf } from "./leftovers.ts";
import { mergeTrees } from "./merge-trees.ts";
import { readRunBranch } from "./refs.ts";
import { placeOnMachine } from "./remote/mirror.ts";
import { isReachableFrom, notReachableFrom, runTips, shortNameOf, type Tip } from "./run-commits.ts";
import { changesBetween, filesOfTree } from "./trees.ts";
import { hasChanged, type Work, workspaceOf } from "./work.ts";
import { wholeAmong } from "./workspace/objects.ts";
import { restorePrivateDirectory } from "./workspace/restore.ts";
import { ignoredInWorkspace } from "./workspace/snapshot.ts";
import type { Workspace } from "./workspace/workspace.ts";

/** How far the search for a squash merge goes. */
const MAX_SEARCHED = { paths: 200, commits: 50 };

/** Something about a run's work that its diff does not show. */
export interface Note {
  /** Says where the work is, and what to do. */
  text: string;
  /** Deleting the run would lose this work. */
  isUnsaved: boolean;
}

const listed = (paths: readonly string[]): string => excerpt(paths.join(", "), 400);

/** Whether the user's repository has this work: applied, merged, or put there by hand. */
export async function isSaved(run: RunSummary, work: Work): Promise<boolean> {
  const { workspace, repo, prefix, base, tree } = work;
  if (!(await hasChanged(work)) || workspace?.readApplied()?.tree === tree) return true;
  const checkout = checkoutOf(run, work);
  const tip = prefix === "" ? (await readRunBranch(checkout, run.workspace?.branch ?? "")).checkpoint : undefined;
  if (tip && (await checkout.resolve(`${tip}^{tree}`)) === tree && (await isReachableFrom(checkout, tip))) return true;

  return withScratch(tmpdir(), async (scratch) => {
    const { changes, conflicts } = await plan(run, work, scratch);
    if (changes.length + conflicts.length === 0) return true;
    // After a squash or a rebase, one of the user's commits has all the work, whatever they did to it later.
    const both = await withRunObjects(run, work, scratch);
    const paths = (await changesBetween(repo, base, tree))
      .slice(0, MAX_SEARCHED.paths)
      .map(({ path }) => `:(literal)${path}`);
    const since = workspace?.readState().base ?? run.git?.base_sha ?? "";
    const refs = ["HEAD", "--exclude=fabro/run/*", "--branches", "--exclude=*/fabro/run/*", "--remotes"];
    const commits = await both.lines([
      "rev-list",
      "--ignore-missing",
      "--reverse",
      ...refs,
      `^${since}`,
      "--",
      ...paths,
    ]);
    for (const commit of commits.slice(0, MAX_SEARCHED.commits)) {
      const merge = await mergeTrees(both, base, commit, tree);
      if (merge.conflicts.length === 0 && merge.tree === (await both.resolve(`${commit}^{tree}`))) return true;
    }
    return false;
  });
}

/** Branches, tags and stash entries whose work is neither in the run's files nor in the user's repository. */
async function unsavedTips(run: RunSummary, work: Work, workspace: Workspace): Promise<Tip[]> {
  const found: Tip[] = [];
  for (const tip of await notReachableFrom(workspace.checkout, await runTips(work, { outsideHead: true }))) {
    const tree = await work.repo.text(["rev-parse", `${tip.sha}^{tree}`]);
    const hasSavedWork = async (): Promise<boolean> => {
      if ((await wholeAmong(work.repo, [tip.sha], [work.base])).length === 0) return false;
      const base = await workBaseOf(work.repo, await stateWith(workspace, work.run), [tip.sha], tree);
      return isSaved(run, { ...work, ...base, tree });
    };
    // A stash keeps its untracked files outside its tree.
    if (tip.name.startsWith("stash@") || (tree !== work.tree && !(await hasSavedWork()))) found.push(tip);
  }
  return found;
}

async function notesOnHistory(run: RunSummary, work: Work, workspace: Workspace): Promise<Note[]> {
  const { checkout, branch, gitDirectory } = workspace;
  const { tip: published } = await readRunBranch(checkout, branch);
  const notes = (await unsavedTips(run, work, workspace)).map((tip): Note => {
    if (tip.sha === published)
      return {
        text: `The workspace has moved off the run's commits. Take them with: git merge ${branch}`,
        isUnsaved: true,
      };
    const kind = tip.name.startsWith("refs/tags/") ? "tags" : "heads";
    const name = `${shortId(run.run_id)}-${tip.name === `refs/heads/${branch}` ? "earlier" : shortNameOf(tip)}`;
    const what = tip.name.startsWith("stash@") ? tip.name : `${kind === "tags" ? "tag" : "branch"} ${shortNameOf(tip)}`;
    // Fetch from the private directory, so that the user's git never obeys settings written by a sandboxed run.
    const fetch = `git fetch ${shellQuote(gitDirectory)} ${shellQuote(`${tip.sha}:refs/${kind}/${name}`)}`;
    return { text: `The run's ${what} has work that is not in its files. Take it with: ${fetch}`, isUnsaved: true };
  });
  for (const commit of work.taken) {
    if (
      (await checkout.commits([commit], ["HEAD"], ["-1"])).length === 0 &&
      (await checkout.resolve(`${commit}^{commit}`))
    )
      continue;
    const [holder] = await checkout
      .lines(["for-each-ref", "--format=%(refname:short)", `--contains=${commit}`, "refs/heads"], { allow: [129] })
      .then((names) => names.filter((name) => !name.startsWith("fabro/run/")));
    const text = `The run builds on commit ${commit.slice(0, 12)}${holder ? ` of ${holder}` : ""}, which your checkout does not have. Only the run's own changes are shown and applied. To take both: git merge ${branch}`;
    notes.push({ text, isUnsaved: false });
  }
  return notes;
}

async function notesOnCopies({ repo, tree }: Work, workspace: Workspace): Promise<Note[]> {
  const [listing, inTree] = await Promise.all([ignoredInWorkspace(workspace), filesOfTree(repo, tree)]);
  const ignored = listing.filter((path) => !inTree.has(path));
  const changed = await changedCopies(workspace.copyPlace(), ignored);
  const [edited, installed] = [true, false].map((wanted) =>
    changed.filter(({ isWork }) => isWork === wanted).map(({ path }) => path),
  );
  const notes: Note[] = [];
  if (edited?.length) {
    const isMapped = edited.some(
      (path) => isEnvFile(path) && workspace.files.read(path)?.includes(workspace.directory),
    );
    const paths = isMapped ? ` In a .env file, change that path back to ${workspace.checkout.directory}.` : "";
    const text = `The run edited ignored files, which are never applied: ${listed(edited)}. Copy what you need from ${workspace.directory}.${paths}`;
    notes.push({ text, isUnsaved: true });
  }
  const known = [...workspace.copiedPaths(), ...changed.map(({ path }) => path)];
  const made = await madeByRun(
    workspace,
    ignored.filter((path) => !known.some((copy) => overlaps(path, copy))),
  );
  if (made.length > 0) {
    const text = `The run made ignored files, which are never applied: ${listed(made)}. Copy what you need from ${workspace.directory}.`;
    notes.push({ text, isUnsaved: true });
  }
  if (installed?.length) {
    const text = `The run changed its own ${listed(installed)}. Yours stay as they are, so you may need to install or build again.`;
    notes.push({ text, isUnsaved: false });
  }
  return notes;
}

async function notesOnFiles(
  { prefix, repo, base, tree, swept, nowIgnored, run }: Work,
  workspace: Workspace,
): Promise<Note[]> {
  const notes: Note[] = [];
  const add = (paths: readonly string[], isUnsaved: boolean, text: (list: string) => string): void => {
    if (paths.length > 0) notes.push({ text: text(listed(paths)), isUnsaved });
  };
  const within = (paths: readonly string[]): string[] => paths.map((path) => prefix + path);
  add(
    within(swept),
    false,
    (list) => `The run's files no longer have your uncommitted changes to ${list}. Your checkout keeps them.`,
  );
  const leftOut: string[] = [];
  for (const path of nowIgnored.slice(0, MAX_SEARCHED.paths).filter((path) => workspace.files.has(path)))
    if (!(await isCopy(join(workspace.directory, path), join(workspace.checkout.directory, path)))) leftOut.push(path);
  add(
    within(leftOut),
    false,
    (list) => `The run now ignores these files, so they are only in ${workspace.top}: ${list}`,
  );
  const withMarkers = await filesWithMarkers(repo, base, tree);
  add(within(withMarkers), false, (list) => `The run left conflict markers in ${list}.`);
  add(
    run?.worktrees.filter(existsSync) ?? [],
    true,
    (list) => `The run made git worktrees of its own: ${list}. Copy what you need, and delete them.`,
  );
  return notes;
}

function notesOnMachine({ status }: RunSummary, workspace: Workspace): Note[] {
  const place = placeOnMachine(workspace);
  if (place === undefined) return [];
  if (isFinished(status))
    return [{ text: `Some of the run's files may be only in ${place}. Copy what you need.`, isUnsaved: true }];
  const text = "The run is on another machine, so the changes of a step show here once that step has ended.";
  return status.kind === "running" ? [{ text, isUnsaved: false }] : [];
}

/** What the run's diff does not bring to the checkout. */
export async function notesOnWork(run: RunSummary, works: readonly Work[]): Promise<Note[]> {
  const [top] = works;
  const workspace = top?.workspace;
  if (!top || !workspace) return [];
  const unsaved: string[] = [];
  const isolated = workspace.isolatedBranches().map(({ directory }) => directory);
  if (isolated.length > 0)
    unsaved.push(
      `Parallel branches have work of their own in ${isolated.join(", ")}. Copy what you need, or if the run is unfinished let it reach their join.`,
    );

  const leftovers = await leftoversOf(works, relative(workspace.checkout.directory, run.source_directory));
  const files = leftovers.filter(({ kind }) => kind === "file").map(({ path }) => path);
  if (files.length > 0)
    unsaved.push(
      `Files that git does not track are only in ${workspace.directory}: ${listed(files)}. Copy those that you need.`,
    );
  const id = shortId(run.run_id);
  const advice = ({ path, kind }: Leftover): string[] =>
    ({
      file: [],
      history: [
        `The repository ${join(workspace.directory, path)} has commits of its own. Push them, or copy its .git directory.`,
      ],
      submodule_history: [
        `The submodule ${path} has commits that your checkout lacks. Fetch them with: fabro apply ${id}`,
      ],
      submodule: [
        `The changes in ${join(workspace.directory, path)} have nowhere to go. Copy that directory, or check it out on your side (git submodule update --init), then: fabro apply ${id}`,
      ],
    })[kind];
  const secret =
    run.secret_files && `These files hold a secret, so do not commit them as they are: ${listed(run.secret_files)}.`;
  return [
    ...(secret ? [{ text: secret, isUnsaved: false }] : []),
    ...notesOnMachine(run, workspace),
    ...(await notesOnHistory(run, top, workspace)),
    ...(await Promise.all(works.map((work) => notesOnFiles(work, work.workspace ?? workspace)))).flat(),
    ...[...unsaved, ...leftovers.flatMap(advice)].map((text) => ({ text, isUnsaved: true })),
    ...(existsSync(workspace.directory) ? await notesOnCopies(top, workspace) : []),
  ];
}

/** The ignored files of a run that a fork of it starts without: those that it made, and its changes to the copies. */
export async function ignoredFilesOf(run: RunSummary, env: NodeJS.ProcessEnv): Promise<string[]> {
  const workspace = workspaceOf(run, env);
  if (!workspace || !run.git || !run.workspace_ready || !existsSync(workspace.directory)) return [];
  await restorePrivateDirectory(workspace, run.git);
  const ignored = await ignoredInWorkspace(workspace);
  const copied = new Set(workspace.copiedPaths());
  const made = ignored.filter((path) => !withParents(path).some((parent) => copied.has(parent)));
  const changed = (await changedCopies(workspace.copyPlace(), ignored)).map(({ path }) => path);
  return [...new Set([...changed, ...made])];
}

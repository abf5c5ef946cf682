// The commits, branches and stash entries that exist only in a run's repositories.
import { isRepository } from "./files.ts";
import { fetchFromRun, runRef } from "./refs.ts";
import type { Repo } from "./repo.ts";
import type { Work } from "./work.ts";
import { wholeAmong } from "./workspace/objects.ts";
import { type RunRepository, readRefs, runGitDirectory, withView } from "./workspace/run-repository.ts";
import type { Workspace } from "./workspace/workspace.ts";

export interface Tip {
  /** A full name, `HEAD`, or `stash@{N}`. */
  name: string;
  sha: string;
}

/** Excludes other runs' branches, which are deleted with their runs and so keep no commit safe. */
const USER_REFS = ["--exclude=fabro/run/*", "--branches", "--tags", "--remotes", "--glob=refs/fabro/kept"];

/** Whether a commit would stay in the user's repository if the run were deleted. */
export async function isReachableFrom(checkout: Repo, sha: string): Promise<boolean> {
  if (!isRepository(checkout.directory)) return false;
  // In a partial clone, asking for a commit that is not there would ask the remote.
  const options = { env: { GIT_NO_LAZY_FETCH: "1" } };
  const [found] = await checkout.lines(["rev-list", "--ignore-missing", "--no-walk", sha, "--"], options);
  return (
    found !== undefined &&
    (await checkout.lines(["rev-list", "--ignore-missing", "-1", sha, "--not", "HEAD", ...USER_REFS, "--"])).length ===
      0
  );
}

/** The tips whose commits are neither on a remote nor below one of `known`. */
async function tipsBeyond(
  repo: Repo,
  run: Pick<RunRepository, "head" | "branch" | "refs">,
  known: readonly string[],
): Promise<Tip[]> {
  const refs = [...run.refs].map(([name, sha]) => ({ name, sha }));
  const pushed = refs.filter(({ name }) => name.startsWith("refs/remotes/")).map(({ sha }) => sha);
  const isKnown = new Set([...known, ...pushed]);
  const tips = [...refs, ...(run.head && !run.branch ? [{ name: "HEAD", sha: run.head }] : [])].filter(
    ({ name, sha }) => /^(?:HEAD|stash@|refs\/(?:heads|tags)\/)/.test(name) && !isKnown.has(sha),
  );
  const found: Tip[] = [];
  for (const tip of tips) if ((await repo.commits([tip.sha], isKnown, ["-1"])).length > 0) found.push(tip);
  return found;
}

/** What the run committed and did not push. With `outsideHead`, only what its HEAD does not build on. */
export function runTips({ workspace, run, repo }: Work, { outsideHead = false } = {}): Promise<Tip[]> {
  if (!workspace || !run) return Promise.resolve([]);
  const { base, userCommits, refs } = workspace.readState();
  const given = Object.values(refs).filter((value) => !value.startsWith("ref: "));
  return tipsBeyond(repo, run, [
    base,
    ...userCommits,
    ...given,
    ...run.fetched,
    ...(outsideHead && run.head ? [run.head] : []),
  ]);
}

/** Like `runTips`, for a nested repository that is not a submodule. Its objects are not in the store. */
export async function nestedTips(nested: Workspace, objectFormat: string): Promise<Tip[]> {
  const gitDirectory = await runGitDirectory(nested);
  if (!gitDirectory) return [];
  // The tags of a clone need not be on any branch of its remote.
  return withView(nested, gitDirectory, objectFormat, async (view) => {
    const { refs, ...head } = await readRefs(view);
    return tipsBeyond(
      view,
      { ...head, refs: new Map([...refs].filter(([name]) => !name.startsWith("refs/tags/"))) },
      [],
    );
  });
}

export async function notReachableFrom(checkout: Repo, tips: readonly Tip[]): Promise<Tip[]> {
  const found: Tip[] = [];
  for (const tip of tips) if (!(await isReachableFrom(checkout, tip.sha))) found.push(tip);
  return found;
}

/** Copies a submodule's new commits to the user's repository, since the run's branch refers to them. */
export async function keepSubmoduleCommits(work: Work): Promise<void> {
  if (!work.workspace) return;
  const tips = await notReachableFrom(work.workspace.checkout, await runTips(work));
  await fetchFromRun(work.workspace, new Map(tips.map(({ sha }) => [`refs/fabro/kept/${sha}`, sha])));
}

/** The tip's name, in a form that is valid as a branch name. */
export function shortNameOf({ name }: Tip): string {
  return name === "HEAD" ? "detached" : name.replace(/^refs\/\w+\//, "").replace(/^stash@\{(\d+)\}$/, "stash-$1");
}

/** Keeps the run's own commits under refs/fabro/kept/ for their messages. A tip with only checkpoints is not kept. */
export async function keepRunCommits(work: Work): Promise<void> {
  const { workspace, repo } = work;
  if (!workspace) return;
  const { base, userCommits } = workspace.readState();
  const kept = new Map<string, string>();
  for (const tip of await notReachableFrom(workspace.checkout, await runTips(work))) {
    const written = await repo.commits(
      [tip.sha],
      [base, ...userCommits, ...(work.run?.fetched ?? [])],
      ["-1", "--invert-grep", "--basic-regexp", "--grep=^fabro([0-9A-Z]*): "],
    );
    const name =
      tip.name === `refs/heads/${workspace.branch}`
        ? "run"
        : `${tip.name.startsWith("refs/tags/") ? "tags" : "branches"}/${shortNameOf(tip)}`;
    if (written.length > 0 && (await wholeAmong(repo, [tip.sha], [base])).length > 0)
      kept.set(`${runRef("kept", workspace.branch)}/${name}`, tip.sha);
  }
  await fetchFromRun(workspace, kept);
}

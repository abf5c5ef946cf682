// The refs that fabro keeps in the user's repository: the run's branch, and those under refs/fabro/.
import { rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FabroError, type RunSpec } from "@fabro/protocol";
import { statOf } from "./files.ts";
import { asLines, Repo } from "./repo.ts";
import type { History } from "./workspace/git-directories.ts";
import { Workspace } from "./workspace/workspace.ts";

/** `applied` is from version 0.1. */
const TEMPORARY_KINDS = [
  "applied",
  "bases",
  "starts",
  "start-bases",
  "checkpoints",
  "pushed",
  "fetched",
  "targets",
] as const;

/** Runs that share a branch share these. `undo` and `kept` can outlive the run. */
export function runRef(kind: (typeof TEMPORARY_KINDS)[number] | "undo" | "kept" | "parallel", branch: string): string {
  return `refs/fabro/${kind}/${branch.split("/").at(-1)}`;
}

/** Copies commits from a run's store into the user's repository. Each entry of `refs` is a new ref and its commit. */
export async function fetchFromRun(
  { checkout, gitDirectory }: Workspace,
  refs: ReadonlyMap<string, string>,
): Promise<void> {
  if (refs.size === 0) return;
  const flags = [
    "--quiet",
    "--no-tags",
    "--no-prune",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
    "--no-write-commit-graph",
  ];
  await checkout.text(["fetch", ...flags, "--", gitDirectory, ...[...refs].map(([name, sha]) => `+${sha}:${name}`)], {
    config: ["protocol.file.allow=always", "protocol.version=2"],
    env: { GIT_ALLOW_PROTOCOL: undefined },
  });
}

/**
 * Pins a run's commits against `git gc`, since it has no branch until it starts. Call only once the run exists.
 * A fork passes its `source` workspace, whose branch may have moved off the checkpoint.
 */
export async function pinBase(
  { git, workspace, repository_root: root }: Pick<RunSpec, "git" | "workspace" | "repository_root">,
  env: NodeJS.ProcessEnv,
  source?: RunSpec["workspace"],
): Promise<void> {
  if (!git || !workspace || root === undefined) return;
  const pins = new Map([[runRef("bases", workspace.branch), git.base_sha]]);
  if (git.start_sha) pins.set(runRef("starts", workspace.branch), git.start_sha);
  if (git.start_base_sha) pins.set(runRef("start-bases", workspace.branch), git.start_base_sha);
  const from = source && Workspace.at(source.directory, root, env);
  if (from?.hasState) return fetchFromRun(from, pins);
  await new Repo(root, env).text(["update-ref", "--stdin"], {
    input: asLines([...pins].map(([name, sha]) => `update ${name} ${sha}`)),
  });
}

/** `commit` must already be in the user's repository. */
export async function createRunBranch(checkout: Repo, branch: string, commit: string): Promise<void> {
  const input = asLines(
    [`refs/heads/${branch}`, runRef("checkpoints", branch)].map((name) => `update ${name} ${commit}`),
  );
  await checkout.text(["update-ref", "--stdin"], { input }).catch(async (cause: unknown) => {
    for (let name = dirname(branch); name !== "."; name = dirname(name)) {
      if (!(await checkout.resolve(`refs/heads/${name}`))) continue;
      const way = `Rename it (git branch -m ${name} ${name}-work) and resume the run, or run with --in-place.`;
      throw new FabroError("git_failed", `Git cannot have both your branch "${name}" and ${branch}. ${way}`, { cause });
    }
    throw cause;
  });
}

/** The run's branch in the user's repository, and the last checkpoint that it was given. */
export async function readRunBranch(
  checkout: Repo,
  branch: string,
): Promise<{ tip?: string; checkpoint?: string; isCheckedOut: boolean }> {
  const names = [`refs/heads/${branch}`, runRef("checkpoints", branch)];
  const lines = await checkout.lines(["for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", ...names]);
  const [own, checkpoint] = names.map((name) => lines.find((line) => line.startsWith(`${name} `))?.split(" "));
  // Version 0.1 had only the branch.
  return { tip: own?.[1], checkpoint: checkpoint?.[1] ?? own?.[1], isCheckedOut: Boolean(own?.[2]) };
}

/** Moves the run's branch in the user's repository to the last checkpoint. Returns the reason if that is unsafe. */
export async function publishCheckpoint(workspace: Workspace): Promise<string | undefined> {
  const { checkout, branch } = workspace;
  const sha = workspace.lastCheckpoint();
  const { tip, checkpoint, isCheckedOut } = await readRunBranch(checkout, branch);
  if (tip === sha && checkpoint === sha) return undefined;
  await fetchFromRun(workspace, new Map([[runRef("checkpoints", branch), sha]]));
  if (tip === sha) return undefined;
  if (isCheckedOut) return `you have ${branch} checked out`;
  if (tip && !workspace.readState().checkpoints.includes(tip) && !(await checkout.isAncestor(tip, sha)))
    return `you have changed ${branch}`;
  await checkout.text(["update-ref", "-m", "fabro: checkpoint", `refs/heads/${branch}`, sha, tip ?? ""]);
  return undefined;
}

/** Removes the locks that a killed worker left on the run's own refs. */
export async function clearRefLocks(checkout: Repo, branch: string): Promise<void> {
  const common = resolve(checkout.directory, await checkout.text(["rev-parse", "--git-common-dir"]));
  const locks = [`refs/heads/${branch}`, runRef("checkpoints", branch)].map((name) => join(common, `${name}.lock`));
  for (const lock of locks.filter(statOf)) rmSync(lock);
}

/** A run's history, as far as the user's repository can tell it. `head` is the run's HEAD, if that is known. */
export async function historyInCheckout(
  checkout: Repo,
  branch: string,
  { base_sha: base, base_branch }: Pick<NonNullable<RunSpec["git"]>, "base_sha" | "base_branch">,
  head?: string,
): Promise<History> {
  const { checkpoint = base } = await readRunBranch(checkout, branch);
  const tips = [checkpoint, head ?? checkpoint];
  // Only the base branch is known to be the user's, and not even that once it has merged the run.
  const upstream = base_branch && (await checkout.resolve(`${base_branch}^{commit}`));
  const userCommits =
    upstream && !(await checkout.isAncestor(checkpoint === base ? (head ?? base) : checkpoint, upstream))
      ? [upstream]
      : [];
  return {
    base,
    checkpoints: [checkpoint],
    userCommits,
    workBases: {},
    runCommits: await checkout.commits(tips, [base, ...userCommits]),
  };
}

/** The branch stays if the user has committed to it or has it checked out. */
export async function deleteRunRefs(checkout: Repo, branch: string, checkpoints: readonly string[]): Promise<void> {
  const { tip, checkpoint } = await readRunBranch(checkout, branch);
  if (tip && (tip === checkpoint || checkpoints.includes(tip)))
    await checkout.text(["branch", "-D", branch], { allow: [1, 128] });
  const parallel = await checkout.lines(["for-each-ref", "--format=%(refname)", runRef("parallel", branch)]);
  const input = asLines(
    [...TEMPORARY_KINDS.map((kind) => runRef(kind, branch)), ...parallel].map((name) => `delete ${name}`),
  );
  await checkout.text(["update-ref", "--stdin"], { input, allow: [1, 128] });
}

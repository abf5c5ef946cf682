// Reading the user's checkout. Nothing here changes its files, index or refs.
import { existsSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";
import { FabroError, type RunSpec } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import type { Repo } from "./repo.ts";
import { environmentsAmong, stageAll } from "./staging.ts";
import { editTree, withOwnIndex } from "./trees.ts";
import { SecretFilter } from "./workspace/secret-files.ts";

/** Ends the subject of a base commit that fabro made to hold the user's uncommitted files. */
export const UNCOMMITTED_BASE = "base, with the uncommitted files";

/** Whether the repository holds the whole home directory, as one for dotfiles does. */
function holdsHome({ directory, env: { HOME } }: Repo): boolean {
  return HOME !== undefined && existsSync(HOME) && isInside(realpathSync(HOME), realpathSync(directory));
}

/** Whether a run started in `start` belongs to the repository. A project under a dotfiles repository does not. */
export async function isRepositoryOf(checkout: Repo, start: string): Promise<boolean> {
  return !holdsHome(checkout) || (await checkout.at(start).list(["ls-files", "-z"])).length > 0;
}

/** The directory whose untracked and ignored files belong to the run. In a repository at ~, that is only `start`. */
function projectDirectory(checkout: Repo, start: string): string | undefined {
  if (!holdsHome(checkout)) return ".";
  return holdsHome(checkout.at(start)) ? undefined : relative(checkout.directory, start);
}

export function isOff(setting: string | undefined): boolean {
  return /^(?:no|false|off|0)$/i.test(setting ?? "");
}

async function hidesUntrackedFiles(checkout: Repo): Promise<boolean> {
  return isOff(await checkout.text(["config", "status.showUntrackedFiles"], { allow: [1] }));
}

/** Calls `work` with a temporary index of the checkout's current files, committed or not, and with their tree. */
export async function withCheckoutStaged<Result>(
  checkout: Repo,
  { start = checkout.directory, excludeGlobs }: { start?: string; excludeGlobs?: readonly string[] },
  work: (staged: Repo, tree: string) => Promise<Result>,
): Promise<Result> {
  const [gitDirectory, isHidden] = await Promise.all([checkout.gitDirectory(), hidesUntrackedFiles(checkout)]);
  const untrackedIn = isHidden ? undefined : projectDirectory(checkout, start);
  return withOwnIndex(checkout, join(gitDirectory, "index"), async (staged) =>
    work(staged, await stageAll(staged, { untrackedIn, excludeGlobs })),
  );
}

interface CommitOptions {
  start?: string;
  author?: RunSpec["settings"]["git_author"];
  /** A file that has gained one of these values keeps its committed content. */
  secrets?: readonly string[];
}

/**
 * The files as they are now, as a commit that no branch points to: HEAD itself, if nothing has changed.
 * If files were left out because they hold secrets, also returns the tree that includes them.
 */
async function commitFiles(
  checkout: Repo,
  message: string,
  { start, author, secrets = [] }: CommitOptions,
): Promise<{ commit: string; treeWithSecrets?: string }> {
  const [whole, [head, headTree]] = await Promise.all([
    withCheckoutStaged(checkout, { start }, async (_, tree) => tree),
    checkout.lines(["rev-list", "-1", "--ignore-missing", "--format=%T", "HEAD", "--"]),
  ]);
  const parent = head?.replace("commit ", "");
  if (parent !== undefined && whole === headTree) return { commit: parent };
  const committed = parent ?? (await checkout.emptyTree());
  const edits = await new SecretFilter(checkout, secrets, committed).editsFor(whole, committed);
  const tree = edits.size > 0 ? await editTree(checkout, whole, edits) : whole;
  const commit =
    parent !== undefined && tree === headTree ? parent : await checkout.commit(tree, [parent], message, author);
  return { commit, treeWithSecrets: tree === whole ? undefined : whole };
}

export async function commitCheckout(checkout: Repo, message: string, options: CommitOptions = {}): Promise<string> {
  return (await commitFiles(checkout, message, options)).commit;
}

/** Where a run starts from: the checkout as it is, or the commit that `from` names. */
export async function baseOf(
  checkout: Repo,
  runId: string,
  { from, ...options }: CommitOptions & { from?: string },
): Promise<NonNullable<RunSpec["git"]>> {
  if (from === undefined) {
    const [{ commit, treeWithSecrets }, base_branch] = await Promise.all([
      commitFiles(checkout, `fabro(${runId}): ${UNCOMMITTED_BASE}`, options),
      checkout.branch(),
    ]);
    return { base_sha: commit, base_branch, tree_with_secrets: treeWithSecrets };
  }
  const base_sha = await checkout.resolve(`${from}^{commit}`);
  if (base_sha === undefined)
    throw new FabroError("git_failed", `--from "${from}" names no commit in ${checkout.directory}.`);
  return { base_sha, base_branch: from, clean: true };
}

export function uncommittedFilesIn(checkout: Repo, base: string): Promise<string[]> {
  const flags = ["-z", "--no-walk", "--root", "--format=", "--name-only", "--no-renames", "--no-show-signature"];
  return checkout.list(["log", ...flags, "--basic-regexp", `--grep=: ${UNCOMMITTED_BASE}$`, base, "--"]);
}

/** The paths left out of a base: ignored paths, without descending into directories, and virtual environments. */
export async function ignoredInCheckout(checkout: Repo, start = checkout.directory): Promise<string[]> {
  const directory = projectDirectory(checkout, start);
  if (directory === undefined) return [];
  const flags = ["--no-renames", "--ignored=matching", "--untracked-files=all", "--ignore-submodules=all"];
  const status = await checkout.list(["status", "--porcelain", "-z", ...flags, "--", `:(literal)${directory}`]);
  const marked = (mark: string): string[] =>
    status.filter((entry) => entry.startsWith(mark)).map((entry) => entry.slice(3).replace(/\/$/, ""));
  const environments = environmentsAmong(checkout, marked("?? "));
  return [...marked("!! ").filter((path) => !environments.some((venv) => isInside(path, venv))), ...environments];
}

/** Whether git would ignore a new file in this directory. */
export async function isIgnoredDirectory(repo: Repo, directory: string): Promise<boolean> {
  return (await repo.text(["check-ignore", "--", `./${join(directory, "fabro-probe")}`], { allow: [1, 128] })) !== "";
}

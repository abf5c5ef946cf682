import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { isInside, removeTree, waitForAll } from "@fabro/system";
import { commitCheckout, ignoredInCheckout, isOff } from "../checkout.ts";
import { planCopies } from "../copies/plan.ts";
import { selectByPatterns } from "../copies/select.ts";
import { isRepository } from "../files.ts";
import type { Entry } from "../trees.ts";
import { changesBetween, editTree, GITLINK, readIndex, SYMLINK, updateIndex, withOwnIndex } from "../trees.ts";
import {
  createPrivateDirectory,
  createRunRepository,
  infoFilesFor,
  linkUserObjects,
  runConfigOf,
  writePrivateSettings,
} from "./git-directories.ts";
import { linkLfsFiles } from "./lfs.ts";
import { linksToRedirect, redirectLinks } from "./links.ts";
import { removeLinkedRecords } from "./restore.ts";
import { readRunRepository } from "./run-repository.ts";
import { writeIndex } from "./run-repository-edits.ts";
import { commitWorkspace, ignoredInWorkspace } from "./snapshot.ts";
import { hooksInCheckout, readUserRepository, type UserRepository, userCommitsOf } from "./user-repository.ts";
import type { Workspace } from "./workspace.ts";

export interface WorkspaceRequest {
  /** The commit whose files the user gave the run. */
  base: string;
  /** The commit to check out. */
  commit: string;
  /** The base commit to diff `commit` against, if known. */
  workBase?: string;
  /** The files of `base`, and those that it lacks because they hold a secret. */
  treeWithSecrets?: string;
  /** Where in the checkout the run was started. */
  start: string;
  /** For an isolated branch: the working tree that it branches from. */
  parent?: Workspace;
  /** Check out submodules as committed, without their uncommitted changes. */
  clean?: boolean;
  /** Patterns for the ignored paths to copy. Undefined means the defaults. */
  copy: readonly string[] | undefined;
  /** More such patterns, which hold whatever `copy` is. */
  alsoCopy?: readonly string[];
  /** The run's variables, which name its virtual environment. */
  env: Record<string, string>;
  /** The names of those that settings give. */
  fromSettings: readonly string[];
  /** Called once most copies are planned, which may be before the files are checked out. */
  onCopiesPlanned?(): void;
  /** Other work to do after that, while git writes the files. */
  duringCheckout?(): Promise<unknown>;
}

interface Made {
  workspace: Workspace;
  user: UserRepository;
}

const SUBMODULE_BASE = "fabro: base, with the uncommitted files";

/**
 * Creates a working tree, replacing whatever a killed attempt left, and plans its copies without making them.
 * `leftBehind` are the ignored paths that will not be copied.
 */
export async function createWorkspace(
  workspace: Workspace,
  request: WorkspaceRequest,
): Promise<{ leftBehind: string[]; hidesUntracked: boolean }> {
  const { parent, commit, base } = request;
  await removeTree(workspace.directory);
  const branch = `refs/heads/${workspace.branch}`;
  const own = parent
    ? { head: commit, refs: await refsOf(parent) }
    : { head: `ref: ${branch}`, refs: new Map([[branch, commit]]) };
  const plan = (ignored: readonly string[], needed: readonly string[] = []): ReturnType<typeof planCopies> =>
    planCopies(workspace.copyPlace(parent?.directory), {
      ignored,
      needed: [
        ...needed,
        ...(parent || !request.alsoCopy
          ? []
          : selectByPatterns(workspace.checkout.directory, ignored, request.alsoCopy)),
      ],
      patterns: request.copy,
      env: request.env,
      fromSettings: request.fromSettings,
      parentRecords: parent?.copyPlace().records,
    });
  const listing = parent ? ignoredInWorkspace(parent) : ignoredInCheckout(workspace.checkout, request.start);
  const planning = listing.then((ignored) => {
    const planned = plan(ignored);
    request.onCopiesPlanned?.();
    return planned;
  });
  const duringCheckout = (): Promise<unknown> => planning.then(request.duringCheckout);
  const checkingOut = checkOut(workspace, { ...own, base, index: commit, files: commit }, request, duringCheckout);
  const [planned, made] = await waitForAll([planning, checkingOut]);
  const ignored = await listing;

  // Submodules and hooks add to the plan.
  for (const {
    workspace: { checkout, prefix },
  } of parent ? [] : made.slice(1))
    ignored.push(...(await ignoredInCheckout(checkout)).map((path) => prefix + path));
  // Husky keeps its hooks in an ignored directory, and without them the run would skip the user's checks.
  const hooks = made.flatMap(({ workspace: { prefix }, user }) => {
    const path = hooksInCheckout(user);
    return path ? prefix + path : [];
  });
  const needed = ignored.filter((path) =>
    hooks.some((directory) => isInside(path, directory) || isInside(directory, path)),
  );
  const { leftBehind } = made.length > 1 || needed.length > 0 ? plan(ignored, needed) : planned;
  for (const { workspace: inner, user } of made) {
    writePrivateSettings(inner, user);
    const exclude = infoFilesFor(inner, user)["info/exclude"] ?? "";
    inner.files.use(".git/info/exclude", (pinned) => writeFileSync(pinned, exclude));
  }
  return { leftBehind, hidesUntracked: isOff(made[0]?.user.config["status.showuntrackedfiles"]?.at(-1)) };
}

async function refsOf(parent: Workspace): Promise<Map<string, string>> {
  return new Map([...((await readRunRepository(parent))?.refs ?? [])].filter(([name]) => name.startsWith("refs/")));
}

/** Makes one repository and its files, and then its submodules. `index` and `files` are commits. */
async function checkOut(
  workspace: Workspace,
  {
    base,
    index,
    files,
    ...repository
  }: { head: string; refs?: Map<string, string>; base: string; index: string; files: string },
  request: WorkspaceRequest,
  duringCheckout?: () => Promise<unknown>,
): Promise<Made[]> {
  const { git } = workspace;
  const user = await readUserRepository(workspace.checkout, workspace.branch);
  linkUserObjects(workspace, user);
  // Keep the top workspace's private directory, which holds its history, and reset only its index.
  rmSync(workspace.prefix === "" ? workspace.index : workspace.gitDirectory, { recursive: true, force: true });
  if (workspace.hasState) workspace.updateState({ refs: user.refs, config: runConfigOf(workspace, user) });
  else
    await createPrivateDirectory(workspace, user, {
      base,
      checkpoints: [index],
      userCommits: userCommitsOf(user),
      runCommits: [],
      workBases:
        request.workBase && workspace.prefix === ""
          ? { [index]: { base: request.workBase, taken: [], swept: [] } }
          : {},
    });
  mkdirSync(workspace.directory, { recursive: true });
  const given = workspace.prefix === "" ? await addSecretFiles(workspace, files, request) : files;
  // Before the files, since a sandboxed filter such as git-crypt finds its key there.
  await createRunRepository(workspace, user, repository);
  await waitForAll([git.text(["read-tree", "--reset", "-u", given]), duringCheckout?.()]);
  linkLfsFiles(workspace);
  const entries = [...(await readIndex(git))];
  const withMode = (mode: string): typeof entries =>
    entries.filter(([, entry]) => entry.mode === mode && !entry.isSkipped);
  const links = linksToRedirect(
    workspace,
    withMode(SYMLINK).map(([path]) => path),
  );
  if (Object.keys(links).length > 0) {
    workspace.updateState({ links });
    redirectLinks(workspace, links);
    await updateIndex(git, "--assume-unchanged", Object.keys(links));
  }
  await setRunIndex(workspace, index === given ? undefined : index);

  const made = [{ workspace, user }];
  for (const [path, { sha }] of withMode(GITLINK)) {
    const inner = workspace.submodule(path);
    if (!isRepository(inner.checkout.directory)) continue;
    const { head, files } = await startOfSubmodule(inner, sha, request);
    if (head)
      made.push(...(await checkOut(inner, { head, base: files ?? head, index: head, files: files ?? head }, request)));
  }
  return made;
}

/** Returns `commit`'s files plus the user's files that hold a secret, except those that the commit changed. */
async function addSecretFiles(workspace: Workspace, commit: string, request: WorkspaceRequest): Promise<string> {
  const { git } = workspace;
  // No ref keeps that tree, so git may have pruned it before a late fork.
  const tree = request.treeWithSecrets && (await git.resolve(`${request.treeWithSecrets}^{tree}`));
  if (!tree) return commit;
  const changed = new Set(await git.changedPaths(request.base, commit));
  const secretFiles = (await changesBetween(git, request.base, tree)).flatMap(({ path, after }): [string, Entry][] =>
    after && !changed.has(path) ? [[path, after]] : [],
  );
  workspace.updateState({ secretFiles });
  return editTree(git, commit, new Map(secretFiles));
}

async function startOfSubmodule(
  inner: Workspace,
  sha: string,
  { parent, clean }: WorkspaceRequest,
): Promise<{ head?: string; files?: string }> {
  const source = parent?.submodule(inner.prefix.slice(0, -1));
  if (source?.hasState && isRepository(source.directory))
    return { head: sha, files: await commitWorkspace(source, SUBMODULE_BASE) };
  const { checkout } = inner;
  // A checkpoint may link to a commit that only another run has.
  const head = (await checkout.resolve(`${sha}^{commit}`)) ?? (await checkout.resolve("HEAD"));
  return { head, files: clean ? head : await commitCheckout(checkout, SUBMODULE_BASE) };
}

/** Gives the run's repository a copy of the private index, reset to `commit` if there is one. */
export async function setRunIndex(workspace: Workspace, commit?: string): Promise<void> {
  const gitDirectory = workspace.files.at(".git");
  if (!commit) return writeIndex(gitDirectory, workspace.index);
  await withOwnIndex(workspace.git, workspace.index, async (own, index) => {
    await own.text(["read-tree", "--reset", commit]);
    writeIndex(gitDirectory, index);
  });
}

/** Deletes an isolated branch's working tree, and what was kept for it. Its objects stay in the store. */
export async function removeIsolatedBranch(branch: Workspace): Promise<void> {
  const { records, outside } = branch.copyPlace();
  for (const directory of [branch.gitDirectory, records, outside, branch.directory]) await removeTree(directory);
  await removeLinkedRecords(branch, branch.directory);
}

// A snapshot is a git tree of a working tree's files, written through the private git directory.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RunSettings } from "@fabro/protocol";
import { ignoredInCheckout } from "../checkout.ts";
import { isRepository, readIfExists, withParents } from "../files.ts";
import type { Repo } from "../repo.ts";
import { NOT_SPARSE, stageAll } from "../staging.ts";
import type { Edits, IndexEntry } from "../trees.ts";
import { editIndex, filesOfTree, GITLINK, isSame, readIndex, updateIndex, withOwnIndex } from "../trees.ts";
import { redirectedLinks } from "./links.ts";
import { type RunRepository, readRunRepository } from "./run-repository.ts";
import type { Workspace } from "./workspace.ts";

const INSTALLED = /(?:^|\/)(?:node_modules|site-packages|__pycache__)\//;

export interface Snapshot {
  tree: string;
  /** The run's repository at the same moment, if it can be read. */
  run: RunRepository | undefined;
  /** As in the workspace's state. */
  addedByRun: string[];
  /** The files of the last checkpoint that are left out, since they are ignored now. */
  nowIgnored: string[];
  /** Git with a temporary index that holds `tree`. */
  staged: Repo;
  index: string;
}

/** Safe at any moment: takes no lock, and changes nothing but the object store. */
export async function withSnapshot<Result>(
  workspace: Workspace,
  excludeGlobs: readonly string[] | undefined,
  work: (snapshot: Snapshot) => Promise<Result>,
): Promise<Result> {
  return withOwnIndex(workspace.git, workspace.index, async (plain, index) => {
    const staged = withRunExcludes(workspace, plain, `${index}.exclude`);
    const [run, own] = await Promise.all([readRunRepository(workspace), readIndex(staged)]);
    const tracked = run?.index ?? own;
    await syncWithRunIndex(staged, own, tracked);
    const copied = workspace.copiedPaths();
    const fresh = new Set([...tracked.keys()].filter((path) => !own.has(path)));
    const ignored = await untrackIgnored(workspace, staged, {
      tracked: [...tracked.keys()],
      fresh,
      copied: new Set(copied),
    });
    const unchanged = redirectedLinks(workspace, workspace.readState().links).filter((path) => tracked.has(path));
    const tree = await stageAll(staged, { untrackedIn: ".", excludeGlobs, workspace: { copied, unchanged } });
    return work({ tree, run, ...ignored, staged, index });
  });
}

/**
 * The files alone cannot tell a submodule, a file that was added although it is ignored, or one that a sparse checkout
 * leaves out. The run's index does. Every entry taken from it is compared with its file afterwards.
 */
async function syncWithRunIndex(
  staged: Repo,
  own: ReadonlyMap<string, IndexEntry>,
  run: ReadonlyMap<string, IndexEntry>,
): Promise<void> {
  const differing = [...run].filter(
    ([path, entry]) => !isSame(own.get(path), entry) || own.get(path)?.isSkipped !== entry.isSkipped,
  );
  const edits: Edits = new Map(differing);
  for (const path of own.keys()) if (!run.has(path)) edits.set(path, undefined);
  await editIndex(staged, edits);
  await updateIndex(
    staged,
    "--skip-worktree",
    differing.flatMap(([path, { isSkipped }]) => (isSkipped ? path : [])),
  );
}

/** Also honours the run's `.git/info/exclude`, where agents list their scratch files. */
function withRunExcludes({ files, gitDirectory }: Workspace, staged: Repo, file: string): Repo {
  const lists = [readIfExists(join(gitDirectory, "info/global-exclude")), files.read(".git/info/exclude")];
  writeFileSync(file, lists.join("\n"));
  return staged.using({ GIT_CONFIG_PARAMETERS: `'core.excludesfile=${file.replaceAll("'", "'\\''")}'` });
}

/** Drops the copies, and the files that are tracked only because a checkpoint took them before they were ignored. */
async function untrackIgnored(
  workspace: Workspace,
  staged: Repo,
  { tracked, fresh, copied }: { tracked: readonly string[]; fresh: ReadonlySet<string>; copied: ReadonlySet<string> },
): Promise<Pick<Snapshot, "addedByRun" | "nowIgnored">> {
  const { base, checkpoints, addedByRun } = workspace.readState();
  const isCopy = (path: string): boolean => withParents(path).some((parent) => copied.has(parent));
  const ignored = new Set(
    await staged.list(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"], { config: NOT_SPARSE }),
  );
  // Installed packages staged by a `git add -A` before there was a .gitignore do not count as added on purpose.
  const added = new Set([...addedByRun, ...[...fresh].filter((path) => ignored.has(path) || !INSTALLED.test(path))]);
  const doubtful = [...new Set([...ignored, ...(copied.size > 0 ? tracked.filter(isCopy) : [])])];
  if (doubtful.length === 0) return { addedByRun: [...added], nowIgnored: [] };
  const given = await Promise.all([base, ...checkpoints.slice(0, 1)].map((commit) => filesOfTree(staged, commit)));
  const dropped = doubtful.filter(
    (path) => !given.some((files) => files.has(path)) && (isCopy(path) || !added.has(path)),
  );
  await updateIndex(staged, "--force-remove", dropped);
  return { addedByRun: [...added], nowIgnored: dropped.filter((path) => !isCopy(path) && !INSTALLED.test(path)) };
}

/** The files as they are now, as a commit that no branch points to. */
export function commitWorkspace(
  workspace: Workspace,
  message: string,
  author?: RunSettings["git_author"],
): Promise<string> {
  return withSnapshot(workspace, undefined, ({ tree, run, staged }) =>
    staged.commit(tree, [run?.head ?? workspace.lastCheckpoint()], message, author),
  );
}

/** The ignored paths in a working tree and its submodules, without descending into directories. */
export async function ignoredInWorkspace(workspace: Workspace): Promise<string[]> {
  const [ignored, index] = await Promise.all([ignoredInCheckout(workspace.git), readIndex(workspace.git)]);
  for (const [path, { mode }] of index) {
    const inner = mode === GITLINK ? workspace.submodule(path) : undefined;
    if (inner?.hasState && isRepository(inner.directory))
      ignored.push(...(await ignoredInWorkspace(inner)).map((inside) => `${path}/${inside}`));
  }
  return ignored;
}

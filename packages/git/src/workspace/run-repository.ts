// Reading the run's repository. Git never opens it outside a sandbox, since it would obey the settings there. It opens a
// view instead: a temporary git directory with fabro's settings, and hard links to the refs, index and objects.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { FabroError } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import { commitsMadeIn, type HeadMove, parseReflog } from "../base/head-moves.ts";
import { linkOrCopy, readIfExists, statOf, withScratch } from "../files.ts";
import type { Repo } from "../repo.ts";
import { type IndexEntry, readIndex } from "../trees.ts";
import { formatConfig, repositoryFormat } from "./config.ts";
import { ConfinedDirectory } from "./confined.ts";
import { linkedGitDirectory, readLinkedWorktree } from "./linked-worktree.ts";
import { importObjects, OBJECT_FILE } from "./objects.ts";
import type { Workspace } from "./workspace.ts";

export interface RunRepository {
  /** Undefined if there is no commit, or if its history cannot be read. */
  head?: string;
  /** If a shallow fetch has cut HEAD off from its history: the newest fetched commit that it builds on. */
  shallowBase?: string;
  /** The full name of the branch that is checked out. */
  branch?: string;
  /** By full name. Stash entries are `stash@{0}` and so on. */
  refs: Map<string, string>;
  /** The commits that an unfinished merge brings in. */
  merging: string[];
  /** The commits that came from a remote. */
  fetched: string[];
  /** Oldest first. */
  moves: HeadMove[];
  /** The directories of the linked worktrees that the run has added. */
  worktrees: string[];
  index: Map<string, IndexEntry>;
  /** The name of a git operation that is half done. */
  unfinished?: string;
}

const UNFINISHED_OPERATIONS = Object.entries({
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
});
const VIEWED = ["HEAD", "index", "packed-refs", "refs", "reftable", "logs/refs/stash", "logs/refs/remotes", "objects"];

/** The git directory of a repository in the workspace, unless its `.git` leads out of the workspace. */
export async function runGitDirectory(workspace: Workspace): Promise<ConfinedDirectory | undefined> {
  const pointer = /^gitdir: (.*)/.exec(workspace.files.read(".git")?.toString() ?? "")?.[1];
  const path = resolve(workspace.directory, pointer ?? ".git");
  const root = isInside(path, workspace.top)
    ? workspace.top
    : await linkedGitDirectory(workspace.sibling(workspace.top));
  const directory = root === undefined ? undefined : new ConfinedDirectory(root, relative(root, path));
  return directory?.has("HEAD") ? directory : undefined;
}

/** `objectFormat` is the enclosing repository's. `work` also gets the hashes of the repository's own objects. */
export function withView<Result>(
  workspace: Workspace,
  gitDirectory: ConfinedDirectory,
  objectFormat: string,
  work: (view: Repo, objects: string[]) => Promise<Result>,
): Promise<Result> {
  return withScratch(workspace.privateRoot, async (scratch) => {
    for (const name of ["refs", "objects/info"]) mkdirSync(join(scratch, name), { recursive: true });
    let hasObjects = false;
    const link = (pinned: string, path: string): void => {
      const isObject = path.startsWith("objects/");
      if (isObject ? !OBJECT_FILE.test(relative("objects", path)) : path.endsWith(".lock")) return;
      hasObjects ||= isObject;
      try {
        linkOrCopy(pinned, join(scratch, path));
      } catch (error) {
        // The run may have deleted the file meanwhile.
        if (statOf(pinned)) throw error;
      }
      if (!statOf(join(scratch, path))?.isFile()) rmSync(join(scratch, path), { force: true });
    };
    const sharedIndexes = gitDirectory.names().filter((name) => name.startsWith("sharedindex."));
    for (const path of [...VIEWED, ...sharedIndexes]) gitDirectory.eachFile(path, link);
    const extensions = gitDirectory.has("reftable") ? { "extensions.refstorage": ["reftable"] } : undefined;
    writeFileSync(join(scratch, "config"), formatConfig(repositoryFormat(objectFormat, extensions)));
    const shallow = [readIfExists(join(workspace.gitDirectory, "shallow")), gitDirectory.read("shallow")].join("");
    if (shallow) writeFileSync(join(scratch, "shallow"), shallow);

    const view = workspace.checkout.at(scratch, { GIT_DIR: scratch, GIT_WORK_TREE: scratch });
    const objects = hasObjects
      ? await view.lines(["cat-file", "--batch-all-objects", "--batch-check=%(objectname)"])
      : [];
    writeFileSync(join(scratch, "objects/info/alternates"), `${workspace.store}\n`);
    return work(view, objects);
  });
}

export async function readRefs(view: Repo): Promise<Pick<RunRepository, "head" | "branch" | "refs">> {
  const lines = await view.lines(["for-each-ref", "--format=%(objectname) %(refname) %(HEAD)%(symref)"]);
  const refs = new Map<string, string>();
  let branch: string | undefined;
  for (const [sha = "", name = "", mark] of lines.map((line) => line.trimEnd().split(/ +/))) {
    if (mark === "*") branch = name;
    if (!mark || mark === "*") refs.set(name, sha);
  }
  const stash = refs.get("refs/stash");
  if (stash) {
    refs.delete("refs/stash");
    const entries = new Set([stash, ...(await view.lines(["rev-list", "--walk-reflogs", "refs/stash", "--"]))]);
    for (const [at, sha] of [...entries].entries()) refs.set(`stash@{${at}}`, sha);
  }
  return { head: branch ? refs.get(branch) : await view.resolve("HEAD^{commit}"), branch, refs };
}

async function fetchedCommits(view: Repo): Promise<string[]> {
  if (!statOf(join(view.directory, "logs/refs/remotes"))) return [];
  const lines = await view.lines([
    "log",
    "--walk-reflogs",
    "--no-show-signature",
    "--format=%H %gs",
    "--remotes",
    "--",
  ]);
  return lines.flatMap((line) => /^(\w+) (?:fetch|pull|remote update)/.exec(line)?.[1] ?? []);
}

/** What was fetched into no remote-tracking branch. A local path is left out, since it may be the run's own clone. */
function fetchedByUrl(gitDirectory: ConfinedDirectory, moves: readonly HeadMove[]): string[] {
  const lines = (gitDirectory.read("FETCH_HEAD")?.toString() ?? "").matchAll(
    /^([0-9a-f]{40,64})\t.*[\t ][^\s./]\S*:\S+$/gm,
  );
  const pulls = moves.filter(({ reason }) => /^pull .*\S:\S.*: fast-forward$/i.test(reason));
  return [...[...lines].map(([, commit = ""]) => commit), ...pulls.map(({ to }) => to)];
}

/** Also imports the repository's objects into the store. Undefined if the run has deleted or broken it. */
export async function readRunRepository(workspace: Workspace): Promise<RunRepository | undefined> {
  const gitDirectory = await runGitDirectory(workspace);
  if (!gitDirectory) return undefined;
  const worktrees: string[] = [];
  gitDirectory.eachFile("worktrees", (_, path) => {
    if (/^worktrees\/[^/]+\/gitdir$/.test(path)) worktrees.push(dirname(`${gitDirectory.read(path)}`.trimEnd()));
  });
  const progress = {
    worktrees,
    moves: parseReflog(gitDirectory.read("logs/HEAD")?.toString() ?? ""),
    unfinished: UNFINISHED_OPERATIONS.find(([name]) => gitDirectory.has(name))?.[1],
    merging:
      gitDirectory
        .read("MERGE_HEAD")
        ?.toString()
        .match(/^[0-9a-f]{40,64}$/gm) ?? [],
  };
  if (gitDirectory.path === (await linkedGitDirectory(workspace)))
    return { ...(await readLinkedWorktree(workspace, gitDirectory.path)), ...progress };

  const { objectFormat, checkpoints } = workspace.readState();
  const read = withView(workspace, gitDirectory, objectFormat, async (view, objects) => {
    const results = await Promise.allSettled([
      readRefs(view),
      fetchedCommits(view),
      // A damaged or missing index says nothing about the files.
      (gitDirectory.has("index") ? readIndex(view) : Promise.reject()).catch(() => readIndex(workspace.history)),
      objects.length > 0 && importObjects(workspace, view, objects),
    ]);
    const [refs, fetched, index, imported] = results;
    if (refs.status === "rejected" || index.status === "rejected" || imported.status === "rejected") return undefined;
    const fromRemotes = [
      ...(fetched.status === "fulfilled" ? fetched.value : []),
      ...fetchedByUrl(gitDirectory, progress.moves),
    ];
    const [{ head }, made] = [refs.value, commitsMadeIn(progress.moves)];
    const recent = head && gitDirectory.has("shallow") ? await view.commits([head], [], ["--topo-order", "-1000"]) : [];
    return {
      ...refs.value,
      ...progress,
      fetched: fromRemotes,
      // The run may have pushed its own commits, and fetched them back.
      shallowBase: recent
        .slice(recent.findLastIndex((commit) => made.includes(commit)) + 1)
        .find((commit) => fromRemotes.includes(commit)),
      index: index.value,
    };
  });
  const found = await read.catch((error: unknown) => (error instanceof FabroError ? undefined : Promise.reject(error)));
  if (!found?.head || checkpoints.includes(found.head)) return found;
  const isWhole = await workspace.history
    .text(["rev-list", "--quiet", found.head, "--not", ...checkpoints.slice(-1), "--"])
    .then(
      () => true,
      () => false,
    );
  return isWhole ? found : { ...found, head: undefined };
}

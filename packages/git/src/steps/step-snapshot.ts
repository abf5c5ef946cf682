// A step's snapshot is a commit in the run's own object store, with no parent and no ref. Its tree holds the files
// exactly as they are on disk, those of submodules too, and its message holds what a tree cannot.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { statOf, withParents, writeAtomic } from "../files.ts";
import type { Repo } from "../repo.ts";
import { changesBetween, type Entry } from "../trees.ts";
import { formatConfig, repositoryFormat } from "../workspace/config.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** A larger file is not stored, so an undo cannot restore it. */
export const MAX_SNAPSHOT_FILE_BYTES = 32 * 1024 * 1024;

/** A repository in the working tree, less its objects. */
export interface RepositoryState {
  /** The blob of each file in its git directory that holds refs, settings or an unfinished merge or rebase. */
  files: Map<string, string>;
  /** What is staged. An index with conflicts has no tree, so it is among `files` instead. */
  indexTree?: string;
}

export interface SnapshotContent {
  tree: string;
  /** The permission bits of the files that do not have the usual ones. */
  permissions: Map<string, number>;
  /** The size and time of each file that is too large to store, or unreadable. */
  unsaved: Map<string, string>;
  /** The permission bits of the directories that are empty, or do not have the usual ones. */
  directories: Map<string, number>;
  /** By prefix: empty, or a submodule's path and a slash. */
  repositories: Map<string, RepositoryState>;
}

export interface StepSnapshot extends SnapshotContent {
  id: string;
}

export interface FileChange {
  before?: Entry;
  after?: Entry;
  /** If false, only the file's permissions changed, or it is unsaved, or it is a directory. */
  isInTree: boolean;
}

const CONFIG = {
  "core.filemode": ["true"],
  "core.symlinks": ["true"],
  "core.sparsecheckout": ["false"],
  "core.untrackedcache": ["false"],
  "core.trustctime": ["true"],
  "core.checkstat": ["default"],
  // The index is rebuilt by each worker, so its checksum would protect nothing. It is a large part of each write.
  "index.skiphash": ["true"],
};

let umask: number | undefined;

/** What git gives a file that it checks out. */
export function usualPermissions(mode: number): number {
  umask ??= process.umask();
  return (mode & 0o100 ? 0o777 : 0o666) & ~umask;
}

/** Git on the working tree's files, through a git directory that converts no line ending and runs no filter. */
export function rawGitOf({ git, gitDirectory }: Workspace): Repo {
  return git.using({ GIT_DIR: join(gitDirectory, "steps") });
}

export function createRawGitDirectory(workspace: Workspace): void {
  const directory = join(workspace.gitDirectory, "steps");
  const { objectFormat, config } = workspace.readState();
  const aboutNames = Object.entries(config).filter(([key]) => /^core\.(?:ignorecase|precomposeunicode)$/.test(key));
  const excludes = { "core.excludesfile": [join(workspace.gitDirectory, "info/global-exclude")] };
  for (const name of ["refs", "info"]) mkdirSync(join(directory, name), { recursive: true });
  const links = { objects: "../objects", "info/exclude": "../../info/exclude" };
  for (const [name, target] of Object.entries(links))
    if (!statOf(join(directory, name))) symlinkSync(target, join(directory, name));
  const files = {
    "info/attributes": "* -text -filter -ident -working-tree-encoding\n",
    config: formatConfig({
      ...repositoryFormat(objectFormat),
      ...Object.fromEntries(aboutNames),
      ...CONFIG,
      ...excludes,
    }),
    HEAD: "ref: refs/heads/none\n",
  };
  for (const [name, text] of Object.entries(files))
    if (!statOf(join(directory, name))) writeAtomic(join(directory, name), text);
}

/** Equal contents give equal text. */
export function messageOf({ permissions, unsaved, directories, repositories }: SnapshotContent): string {
  const sorted = (_key: string, value: unknown): unknown =>
    value instanceof Map ? [...value].sort(([a], [b]) => (a < b ? -1 : 1)) : value;
  return JSON.stringify({ permissions, unsaved, directories, repositories }, sorted);
}

export async function readSnapshot(repo: Repo, id: string): Promise<StepSnapshot> {
  const commit = await repo.text(["cat-file", "commit", id]);
  const stored = JSON.parse(commit.slice(commit.indexOf("\n\n")));
  const repositories = (stored.repositories as [string, { files: [string, string][]; indexTree?: string }][]).map(
    ([prefix, { files, indexTree }]) => [prefix, { files: new Map(files), indexTree }] as const,
  );
  return {
    id,
    tree: /^tree (\w+)/.exec(commit)?.[1] ?? "",
    permissions: new Map(stored.permissions),
    unsaved: new Map(stored.unsaved),
    directories: new Map(stored.directories),
    repositories: new Map(repositories),
  };
}

export function keysThatDiffer<Value>(a: ReadonlyMap<string, Value>, b: ReadonlyMap<string, Value>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((key) => a.get(key) !== b.get(key));
}

/** By path. A directory, whose path ends in a slash, is listed only if nothing else explains its change. */
export async function fileChanges(
  repo: Repo,
  from: SnapshotContent,
  to: SnapshotContent,
): Promise<Map<string, FileChange>> {
  const inTree = from.tree === to.tree ? [] : await changesBetween(repo, from.tree, to.tree);
  const beside = [...keysThatDiffer(from.permissions, to.permissions), ...keysThatDiffer(from.unsaved, to.unsaved)];
  const directories = keysThatDiffer(from.directories, to.directories);
  const changed = directories.length > 0 ? [...beside, ...inTree.map(({ path }) => path)] : [];
  const explained = new Set([
    ...changed.flatMap(withParents),
    ...directories.flatMap((path) => withParents(path).slice(0, -1)),
  ]);
  beside.push(...directories.filter((path) => !explained.has(path)).map((path) => `${path}/`));
  return new Map<string, FileChange>([
    ...beside.map((path) => [path, { isInTree: false }] as const),
    ...inTree.map(({ path, before, after }) => [path, { before, after, isInTree: true }] as const),
  ]);
}

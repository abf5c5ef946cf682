// Takes one working tree's snapshots, one after another. Each costs a scan of the tree and a copy of what changed.
import { accessSync, constants, rmSync, type Stats } from "node:fs";
import { join } from "node:path";
import { waitForAll } from "@fabro/system";
import { statOf } from "../files.ts";
import type { Repo } from "../repo.ts";
import { directoriesIn, editIndex, updateIndex } from "../trees.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { readDirectories } from "./directories.ts";
import { IgnoredFiles, ignoredAmong } from "./ignored-files.ts";
import { RepositoryReader } from "./repository-state.ts";
import type { SnapshotContent, StepSnapshot } from "./step-snapshot.ts";
import {
  createRawGitDirectory,
  keysThatDiffer,
  MAX_SNAPSHOT_FILE_BYTES,
  messageOf,
  rawGitOf,
  readSnapshot,
  usualPermissions,
} from "./step-snapshot.ts";
import { TouchedPaths } from "./touched-paths.ts";

/** A file that another process is writing can make git give up. */
const MAX_ATTEMPTS = 3;
const MAX_PATHS_PER_COMMAND = 500;

type Files = Omit<SnapshotContent, "repositories">;

function unusualPermissionsOf(stats: Stats | undefined): number | undefined {
  return stats?.isFile() && (stats.mode & 0o777) !== usualPermissions(stats.mode) ? stats.mode & 0o777 : undefined;
}

function canRead(path: string, stats: Stats): boolean {
  try {
    if (stats.isFile() && !(stats.mode & 0o004)) accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

function setOrDelete<Value>(map: Map<string, Value>, key: string, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

/** Takes one call at a time. Anyone but the run's worker must give it an index of their own. */
export class Snapshotter {
  readonly workspace: Workspace;
  readonly git: Repo;
  readonly touched: TouchedPaths;
  readonly ignored: IgnoredFiles;
  maxFileBytes = MAX_SNAPSHOT_FILE_BYTES;
  readonly #seed: string | undefined;
  readonly #index: string;
  readonly #readers = new Map<string, RepositoryReader>();
  /** Paths to store next time even if they are ignored. */
  readonly #tracked = new Set<string>();
  /** Undefined until the index is built, and after a failure. */
  #files: Files | undefined;
  #last: StepSnapshot | undefined;
  /** The few that were used last. */
  readonly #known = new Map<string, StepSnapshot>();

  /** `seed` is an earlier snapshot of this tree, whose files stay in later ones even if they are ignored now. */
  constructor(workspace: Workspace, seed: string | undefined, index = join(workspace.gitDirectory, "steps/index")) {
    this.workspace = workspace;
    this.#index = index;
    this.git = rawGitOf(workspace).using({ GIT_INDEX_FILE: index });
    this.touched = new TouchedPaths(workspace.directory);
    this.ignored = new IgnoredFiles(this.git, workspace.directory);
    this.#seed = seed;
  }

  async read(id: string): Promise<StepSnapshot> {
    return this.#known.get(id) ?? this.#remember(await readSnapshot(this.workspace.history, id));
  }

  /**
   * `asOf` is a moment from `touched.now()`: a file that was first touched after it is left for the next snapshot.
   * With `ifTouched`, the scan is skipped when nothing was touched since the last one.
   */
  async take({ asOf, ifTouched }: { asOf?: number; ifTouched?: boolean } = {}): Promise<StepSnapshot> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#take(asOf, ifTouched === true);
      } catch (error) {
        this.#files = undefined;
        if (attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }

  /** Has later snapshots store these files even if they are ignored. */
  track(paths: readonly string[]): void {
    for (const path of paths) this.#tracked.add(path);
  }

  /** Tells the next snapshot which files an undo wrote, and which it found to be ignored after all. */
  async noteRestored(written: readonly string[], ignored: readonly string[]): Promise<void> {
    this.track(written);
    await updateIndex(this.git, "--force-remove", ignored);
    if (ignored.length > 0 && this.#files) this.#files.tree = await this.#writeTree();
  }

  async #take(asOf: number | undefined, ifTouched: boolean): Promise<StepSnapshot> {
    const moment = asOf ?? (await this.touched.now());
    const isCurrent = ifTouched && this.#files !== undefined && this.touched.isQuiet;
    const before = this.#files ?? (await this.#buildIndex());
    const readers = [...this.#readers].map(async ([prefix, reader]) => [prefix, await reader.read()] as const);
    // Both must end before a failure is reported, or the next attempt would meet this one's lock.
    const scanning = isCurrent ? before : this.#scan(before, this.#files ? asOf : undefined);
    const [files, ...repositories] = await waitForAll([scanning, ...readers]);
    const content = { ...files, repositories: new Map(repositories) };
    this.#files = files;
    this.touched.forgetUpTo(moment);

    const message = messageOf(content);
    if (this.#last?.tree === content.tree && messageOf(this.#last) === message) return this.#last;
    this.#last = this.#remember({ ...content, id: await this.git.commit(content.tree, [], message) });
    return this.#last;
  }

  /** An index without file times, so that the first scan reads every file. */
  async #buildIndex(): Promise<Files> {
    const { workspace, git } = this;
    createRawGitDirectory(workspace);
    for (const file of [this.#index, `${this.#index}.lock`]) rmSync(file, { force: true });
    const checkpoint = workspace.lastCheckpoint();
    const [seed, directories] = await Promise.all([
      this.#last ?? (this.#seed === undefined ? undefined : this.read(this.#seed).catch(() => undefined)),
      directoriesIn(git, checkpoint),
    ]);
    this.#last = seed;
    await git.text(["read-tree", seed?.tree ?? checkpoint]);
    const submodules = directories.flatMap(({ path, link }) => (link ? path : []));
    const isReachable = reachableIn(workspace.directory);
    const tracked = directories.flatMap(({ path }) => (isReachable(`${path}/file`) ? path : []));
    await this.touched.watchDirectories((paths) => ignoredAmong(git, paths), tracked);
    if (!seed) await updateIndex(git, "--force-remove", submodules);
    for (const each of [workspace, ...submodules.map((path) => workspace.submodule(path))])
      this.#readers.set(each.prefix, new RepositoryReader(each, git));
    return { tree: "", permissions: new Map(), unsaved: new Map(seed?.unsaved), directories: new Map() };
  }

  async #scan(before: Files, asOf: number | undefined): Promise<Files> {
    const { git, touched, workspace } = this;
    await touched.watchDirectories((paths) => ignoredAmong(git, paths));
    const places = asOf === undefined ? undefined : touched.placesOfNewFiles;
    const [modified, untracked] = await Promise.all([
      git.list(["diff-files", "-z", "--name-only"]),
      this.#untracked(places),
    ]);
    await touched.now();
    const listed = [...modified, ...untracked.files, ...before.unsaved.keys(), ...this.#tracked];
    const paths = [...new Set([...listed, ...(await this.#withNewPermissions(before, new Set(listed)))])].filter(
      (path) => asOf === undefined || !touched.wasTouchedOnlyAfter(path, asOf),
    );
    touched.watchAround(paths);
    const isOnlyFiles = before.tree !== "" && touched.hasOnly(new Set(listed));
    if (!isOnlyFiles) await this.ignored.update(untracked.files);

    const [permissions, unsaved] = [new Map(before.permissions), new Map(before.unsaved)];
    const [saved, gone] = [[] as string[], untracked.placeholders];
    const isReachable = reachableIn(workspace.directory);
    for (const path of paths) {
      const absolute = `${workspace.directory}/${path}`;
      const found = isReachable(path) ? statOf(absolute) : undefined;
      const stats = found?.isFile() || found?.isSymbolicLink() ? found : undefined;
      const isSaved = stats !== undefined && stats.size <= this.maxFileBytes && canRead(absolute, stats);
      if (isSaved) saved.push(path);
      if (!stats) gone.push(path);
      setOrDelete(unsaved, path, stats && !isSaved ? `${stats.size} ${stats.mtimeMs}` : undefined);
      setOrDelete(permissions, path, unusualPermissionsOf(stats));
    }
    await updateIndex(git, "--force-remove", gone);
    await updateIndex(git, "--add --remove --replace", saved);
    for (const path of paths) this.#tracked.delete(path);
    const isSame = saved.length + gone.length === 0 && before.tree !== "";
    const tree = isSame ? before.tree : await this.#writeTree();
    const mayDiffer = !isOnlyFiles || gone.length > 0 || untracked.files.length > 0;
    const directories = mayDiffer ? await this.#directoriesAsOf(asOf, tree, before) : before.directories;
    return { tree, permissions, unsaved, directories };
  }

  async #directoriesAsOf(asOf: number | undefined, tree: string, before: Files): Promise<Files["directories"]> {
    const directories = await readDirectories(this.git, this.workspace.directory, tree);
    await this.touched.now();
    for (const path of keysThatDiffer(before.directories, directories))
      if (asOf !== undefined && this.touched.wasTouchedOnlyAfter(path, asOf))
        setOrDelete(directories, path, before.directories.get(path));
    return directories;
  }

  /** Git lists the files of a nested repository only once the index has an entry inside it: a placeholder. */
  async #untracked(places?: readonly string[]): Promise<{ files: string[]; placeholders: string[] }> {
    const placeholders: string[] = [];
    if (places?.length === 0) return { files: [], placeholders };
    const pathspecs = places?.map((path) => `:(literal)${path}`) ?? [];
    for (;;) {
      const paths = await this.git.list(["ls-files", "-z", "--others", "--exclude-standard", "--", ...pathspecs]);
      const nested = paths.flatMap((path) => (path.endsWith("/") ? `${path}.fabro-placeholder` : []));
      if (nested.every((path) => placeholders.includes(path)))
        return { files: paths.filter((path) => !path.endsWith("/")), placeholders };
      const sha = await this.git.text(["hash-object", "-w", "--stdin"]);
      await editIndex(this.git, new Map(nested.map((path) => [path, { mode: "100644", sha }])));
      placeholders.push(...nested);
    }
  }

  /** Git compares times to the second, so it misses a `chmod` in the same second as the last snapshot. */
  async #withNewPermissions({ permissions }: Files, listed: ReadonlySet<string>): Promise<string[]> {
    const differs = (path: string): boolean =>
      unusualPermissionsOf(statOf(join(this.workspace.directory, path))) !== permissions.get(path);
    const paths = this.touched.paths.filter((path) => !listed.has(path) && differs(path));
    const wanted = paths.slice(0, MAX_PATHS_PER_COMMAND).map((path) => `:(literal)${path}`);
    return wanted.length === 0 ? [] : this.git.list(["ls-files", "-z", "--cached", "--", ...wanted]);
  }

  #writeTree(): Promise<string> {
    return this.git.text(["write-tree", "--missing-ok"]);
  }

  #remember(snapshot: StepSnapshot): StepSnapshot {
    const [oldest = ""] = this.#known.keys();
    if (this.#known.size >= 64) this.#known.delete(oldest);
    this.#known.set(snapshot.id, snapshot);
    return snapshot;
  }
}

/** Whether a path's parents are all real directories. Behind a link, it is some other file. */
function reachableIn(root: string): (path: string) => boolean {
  const known = new Map<string, boolean>();
  return function isReachable(path: string): boolean {
    if (!path.includes("/")) return true;
    const parent = path.slice(0, path.lastIndexOf("/"));
    const result = known.get(parent) ?? (isReachable(parent) && statOf(join(root, parent))?.isDirectory() === true);
    known.set(parent, result);
    return result;
  };
}

import { type FSWatcher, readdirSync, watch } from "node:fs";
import { join, posix } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { codeOf } from "@fabro/protocol";
import { identityOf, statOf, withParents } from "../files.ts";

/** Watches count against a limit that the user's editor and dev servers need too. */
const MAX_WATCHED_DIRECTORIES = 10_000;
/** The kernel drops notifications once 16,384 are waiting, and Node does not say so. */
const MAX_TRUSTED_NOTIFICATIONS = 10_000;
const MAX_PLACES = 200;

/**
 * Which paths of a working tree were touched, and in what order. It tells a person's edit from a step's without a
 * second scan before each step, and it says where to look for new files. Changed files are always found by a full scan.
 */
export class TouchedPaths {
  readonly #root: string;
  readonly #watchers = new Map<string, { watcher: FSWatcher; identity: string }>();
  /** When each path was first and last touched, as a count of notifications. */
  readonly #touched = new Map<string, { first: number; last: number }>();
  #count = 0;
  #forgottenUpTo = 0;
  /** Only Linux notifies before the write returns. */
  #isWatching = process.platform === "linux";

  constructor(root: string) {
    this.#root = root;
  }

  /** False if anything may have been touched since the last `forgetUpTo`. */
  get isQuiet(): boolean {
    return this.#isWatching && this.#touched.size === 0;
  }

  /** Whether nothing but these paths has been touched. */
  hasOnly(paths: ReadonlySet<string>): boolean {
    return this.#isWatching && this.paths.every((path) => paths.has(path));
  }

  get paths(): string[] {
    return [...this.#touched.keys()];
  }

  /** The only places where a new file can be, if the notifications show that. */
  get placesOfNewFiles(): string[] | undefined {
    const isComplete = this.#isWatching && this.#count - this.#forgottenUpTo < MAX_TRUSTED_NOTIFICATIONS;
    if (!isComplete || this.#touched.size > MAX_PLACES) return undefined;
    // New ignore rules can reveal a file anywhere, and git does not look for a path inside a nested repository.
    const isUnbounded = (path: string): boolean =>
      posix.basename(path) === ".gitignore" ||
      withParents(path).some((parent) => statOf(join(this.#root, parent, ".git")));
    return this.paths.some(isUnbounded) ? undefined : this.paths;
  }

  /** A moment in the order of notifications. Everything written before the call is at or before it. */
  async now(): Promise<number> {
    // The event loop reads notifications between two turns.
    await nextTurn();
    await nextTurn();
    return this.#count;
  }

  wasTouchedOnlyAfter(path: string, moment: number): boolean {
    const times = withParents(path).flatMap((part) => this.#touched.get(part)?.first ?? []);
    return times.length > 0 && times.every((time) => time > moment);
  }

  forgetUpTo(moment: number): void {
    this.#forgottenUpTo = moment;
    for (const [path, times] of this.#touched) {
      if (times.last <= moment) this.#touched.delete(path);
      else times.first = Math.max(times.first, moment + 1);
    }
  }

  /**
   * Watches every directory that is not ignored. Call it before a scan, so that each write is either notified or
   * scanned. After the first call, it looks only below the directories that were made or moved in since.
   */
  async watchDirectories(
    ignoredAmong: (paths: string[]) => Promise<string[]>,
    tracked: readonly string[] = [],
  ): Promise<void> {
    const isNew = (path: string): boolean =>
      !this.#watchers.has(path) && statOf(join(this.#root, path))?.isDirectory() === true;
    const walksAll = !this.#watchers.has(".") || this.paths.some((path) => posix.basename(path) === ".gitignore");
    // Starting from the tracked directories takes one question to git, where each level would take its own.
    const known = new Set([".", ...tracked]);
    const seen = new Set<string>();
    for (let level = walksAll ? [...known] : this.paths.filter(isNew); level.length > 0 && this.#isWatching; ) {
      const candidates = level.filter((path) => posix.basename(path) !== ".git" && !seen.has(path));
      const ignored = new Set(await ignoredAmong(candidates.filter((path) => !known.has(path))));
      const wanted = candidates.filter((path) => !ignored.has(path));
      this.#watch(wanted);
      for (const path of wanted) seen.add(path);
      level = wanted.flatMap((directory) => this.#directoriesIn(directory));
    }
  }

  /** For tracked files, which may be in an ignored directory. */
  watchAround(files: readonly string[]): void {
    const directories = new Set(files.map((file) => posix.dirname(file)));
    this.#watch(new Set([...directories].flatMap(withParents)));
  }

  #directoriesIn(directory: string): string[] {
    try {
      const entries = readdirSync(join(this.#root, directory), { withFileTypes: true });
      return entries.flatMap((entry) => (entry.isDirectory() ? posix.join(directory, entry.name) : []));
    } catch {
      // It has just been removed, which is notified.
      return [];
    }
  }

  /** If the system refuses, it stops watching altogether. */
  #watch(directories: Iterable<string>): void {
    for (const directory of directories) {
      if (this.#watchers.size >= MAX_WATCHED_DIRECTORIES) this.close();
      if (!this.#isWatching || this.#watchers.has(directory)) continue;
      try {
        const watcher = watch(join(this.#root, directory), { persistent: false }, (_, name) =>
          this.#record(posix.join(directory, name ?? "")),
        ).on("error", () => this.close());
        this.#watchers.set(directory, { watcher, identity: this.#identityOf(directory) });
      } catch (error) {
        if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ENOTDIR") this.close();
      }
    }
  }

  close(): void {
    this.#isWatching = false;
    for (const { watcher } of this.#watchers.values()) watcher.close();
    this.#watchers.clear();
    this.#touched.clear();
  }

  #identityOf(directory: string): string {
    return identityOf(statOf(join(this.#root, directory)));
  }

  #record(path: string): void {
    const last = ++this.#count;
    this.#touched.set(path, { first: this.#touched.get(path)?.first ?? last, last });
    const watched = this.#watchers.get(path);
    if (!watched || watched.identity === this.#identityOf(path)) return;
    // A watch follows a directory that is moved, and ends with one that is deleted.
    for (const [directory, { watcher }] of this.#watchers) {
      if (directory !== path && !directory.startsWith(`${path}/`)) continue;
      watcher.close();
      this.#watchers.delete(directory);
    }
  }
}

// Snapshots hold no ignored file. This notices when one is changed, moved or deleted, so that an undo can say so.
import { join } from "node:path";
import { identityOf, statOf, withParents } from "../files.ts";
import { asList, type Repo } from "../repo.ts";

export async function ignoredAmong(git: Repo, paths: readonly string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  // Git exits 128 at a path that is behind a link.
  const options = { input: asList(paths.map((path) => `./${path}`)), allow: [1, 128] };
  return (await git.list(["check-ignore", "-z", "--no-index", "--stdin"], options)).map((path) => path.slice(2));
}

/** `identity` survives a move. `version` changes when a file is written, and not when a directory's files are. */
interface Seen {
  identity: string;
  version: string;
}

/** An ignored directory counts as one entry, whose path ends in a slash. */
export class IgnoredFiles {
  readonly #git: Repo;
  readonly #root: string;
  #seen = new Map<string, Seen>();
  #changed = new Set<string>();

  constructor(git: Repo, root: string) {
    this.#git = git;
    this.#root = root;
  }

  /** `added` are the files that are new since the last call, among which a moved one may be. */
  async update(added: readonly string[]): Promise<void> {
    const listed = await this.#git.list([
      "ls-files",
      "-z",
      "--others",
      "--ignored",
      "--exclude-standard",
      "--directory",
    ]);
    const now = new Map(listed.map((path) => [path, this.#look(path)]));
    const gone = new Set<string>();
    for (const [path, { identity, version }] of this.#seen) {
      // It may be unlisted only because it is not ignored any more.
      const current = now.get(path) ?? this.#look(path);
      if (current.version !== version) this.#changed.add(path);
      if (current.identity !== identity) gone.add(identity);
    }
    this.#seen = now;
    if (gone.size === 0) return;
    const files = new Set(added);
    for (const path of new Set(added.flatMap(withParents)))
      if (gone.has(this.#look(path).identity)) this.#changed.add(files.has(path) ? path : `${path}/`);
  }

  /** The entries that have changed since the last call, and the paths that any were moved to. */
  takeChanged(): string[] {
    const changed = [...this.#changed].sort();
    this.#changed = new Set();
    return changed;
  }

  #look(path: string): Seen {
    const stats = statOf(join(this.#root, path.replace(/\/$/, "")));
    const identity = identityOf(stats);
    return { identity, version: stats?.isDirectory() ? identity : `${identity} ${stats?.size} ${stats?.mtimeMs}` };
  }
}

// A sandboxed run can put a link anywhere in its workspace, at any moment. These operations follow none.
import {
  closeSync,
  constants,
  existsSync,
  fchmodSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { statOf, writeAtomic } from "../files.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
/** Node has no `openat`. On Linux, the only system with a sandbox, a path through a descriptor does the same. */
const DESCRIPTORS = existsSync("/proc/self/fd") ? "/proc/self/fd" : undefined;

function withOpen<Result>(path: string, flags: number, use: (descriptor: number) => Result): Result | undefined {
  let descriptor: number;
  try {
    descriptor = openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | flags);
  } catch (error) {
    if (/^(?:ENOENT|ENOTDIR|ELOOP|EACCES|ENXIO)$/.test((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function enter<Result>(directory: string, use: (pinned: string) => Result): Result | undefined {
  return withOpen(directory, O_DIRECTORY, (descriptor) =>
    use(DESCRIPTORS ? `${DESCRIPTORS}/${descriptor}` : directory),
  );
}

/** A directory below a `root` that the run cannot replace. Anything behind a symlink counts as missing. */
export class ConfinedDirectory {
  readonly #root: string;
  readonly #path: string;

  constructor(root: string, path = ".") {
    this.#root = root;
    this.#path = path;
  }

  get path(): string {
    return join(this.#root, this.#path);
  }

  at(path: string): ConfinedDirectory {
    return new ConfinedDirectory(this.#root, join(this.#path, path));
  }

  /** Calls `use` with a name for `path` whose parents cannot be swapped. Its last part may still be a link. */
  use<Result>(path: string, use: (pinned: string) => Result, { makeParents = false } = {}): Result | undefined {
    const whole = join(this.#path, path);
    const names = dirname(whole).split("/");
    if (names.includes("..") || basename(whole) === "..") return undefined;
    const descend = (directory: string, [name, ...rest]: readonly string[]): Result | undefined => {
      if (name === undefined) return use(`${directory}/${basename(whole)}`);
      const next = `${directory}/${name}`;
      if (makeParents && !statOf(next)) mkdirSync(next);
      return enter(next, (pinned) => descend(pinned, rest));
    };
    return descend(this.#root, names);
  }

  has(path: string): boolean {
    return this.use(path, statOf) !== undefined;
  }

  /** Undefined for anything but a regular file. */
  read(path: string): Buffer | undefined {
    return this.use(path, (pinned) =>
      withOpen(pinned, 0, (file) => (fstatSync(file).isFile() ? readFileSync(file) : undefined)),
    );
  }

  write(path: string, data: string | Uint8Array): void {
    this.use(path, (pinned) => writeAtomic(pinned, data), { makeParents: true });
  }

  chmod(path: string, permissions: number): void {
    this.use(path, (pinned) => withOpen(pinned, 0, (file) => fchmodSync(file, permissions)));
  }

  names(): string[] {
    return this.use(".", (pinned) => enter(pinned, (directory) => readdirSync(directory))) ?? [];
  }

  /** Visits each regular file at or below `path`. */
  eachFile(path: string, visit: (pinned: string, path: string) => void): void {
    const walk = (pinned: string, name: string): void => {
      if (statOf(pinned)?.isFile()) visit(pinned, name);
      else
        enter(pinned, (directory) => {
          for (const entry of readdirSync(directory)) walk(`${directory}/${entry}`, join(name, entry));
        });
    };
    this.use(path, (pinned) => walk(pinned, path));
  }
}

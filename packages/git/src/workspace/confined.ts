// A sandboxed run can put a link anywhere in its workspace, at any moment. These operations follow none.
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { statOf, writeWhole } from "../files.ts";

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

function enter<Result>(directory: string, use: (held: string) => Result): Result | undefined {
  return withOpen(directory, O_DIRECTORY, (descriptor) =>
    use(DESCRIPTORS ? `${DESCRIPTORS}/${descriptor}` : directory),
  );
}

/** A directory below a `root` that the run cannot replace. What lies behind a link counts as not there. */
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

  /** Calls `use` with a name for `path` whose directories cannot change meanwhile. Its last part may still be a link. */
  use<Result>(path: string, use: (held: string) => Result, { makeParents = false } = {}): Result | undefined {
    const whole = join(this.#path, path);
    const names = dirname(whole).split("/");
    if (names.includes("..") || basename(whole) === "..") return undefined;
    const descend = (directory: string, [name, ...rest]: readonly string[]): Result | undefined => {
      if (name === undefined) return use(`${directory}/${basename(whole)}`);
      const next = `${directory}/${name}`;
      if (makeParents && !statOf(next)) mkdirSync(next);
      return enter(next, (held) => descend(held, rest));
    };
    return descend(this.#root, names);
  }

  has(path: string): boolean {
    return this.use(path, statOf) !== undefined;
  }

  /** Undefined for anything but a regular file. */
  read(path: string): Buffer | undefined {
    return this.use(path, (held) =>
      withOpen(held, 0, (file) => (fstatSync(file).isFile() ? readFileSync(file) : undefined)),
    );
  }

  write(path: string, data: string | Uint8Array): void {
    this.use(path, (held) => writeWhole(held, data), { makeParents: true });
  }

  removeFile(path: string): void {
    this.use(path, (held) => statOf(held)?.isDirectory() || rmSync(held, { force: true }));
  }

  names(): string[] {
    return this.use(".", (held) => enter(held, (directory) => readdirSync(directory))) ?? [];
  }

  /** Visits each regular file at or below `path`. */
  eachFile(path: string, visit: (held: string, path: string) => void): void {
    const walk = (held: string, name: string): void => {
      if (statOf(held)?.isFile()) visit(held, name);
      else
        enter(held, (directory) => {
          for (const entry of readdirSync(directory)) walk(`${directory}/${entry}`, join(name, entry));
        });
    };
    this.use(path, (held) => walk(held, path));
  }
}

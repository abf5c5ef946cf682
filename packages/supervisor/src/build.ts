import { accessSync, constants, existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { copyFile, mkdir, rename, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import type { Health } from "@fabro/protocol";
import { findNode, isBuilt, waitForAll } from "@fabro/system";

/** Files that only CLI commands, library users and remote workers load. */
const NOT_COPIED = /^types(?:\/|$)|^(?:library|client|worker)\.js$|^cli[.-]/;
const NOT_BUNDLED = ["@vscode/ripgrep", "sharp"];
const RIPGREP = `node_modules/@vscode/ripgrep-${process.platform}-${process.arch}/bin/rg`;

function buildIdOf(install: string): string | undefined {
  try {
    return readFileSync(join(install, "dist", "build-id"), "utf8");
  } catch {
    return undefined;
  }
}

/** Finds the directories of these packages, and of those that they depend on and that this machine has. */
function findPackages(names: readonly string[], from: string, found = new Map<string, string>()): Map<string, string> {
  for (const name of names) {
    const places = createRequire(join(from, "package.json")).resolve.paths(name) ?? [];
    const place = places.map((modules) => join(modules, name)).find(existsSync);
    if (!place || found.has(name)) continue;
    const directory = realpathSync(place);
    const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
    findPackages(Object.keys({ ...dependencies, ...optionalDependencies }), directory, found.set(name, directory));
  }
  return found;
}

/** Each file's path in the copy, and where it comes from. */
function filesToCopy(install: string): [name: string, source: string][] {
  const under = (name: string, directory: string): [string, string][] =>
    readdirSync(directory, { recursive: true, encoding: "utf8" })
      .filter((path) => (name !== "dist" || !NOT_COPIED.test(path)) && statSync(join(directory, path)).isFile())
      .map((path) => [join(name, path), join(directory, path)]);
  return [
    ["package.json", join(install, "package.json")],
    ...under("bin", join(install, "bin")),
    ...under("dist", join(install, "dist")),
    ...[...findPackages(NOT_BUNDLED, install)].flatMap(([name, directory]) => under(`node_modules/${name}`, directory)),
  ];
}

/**
 * The files that a supervisor runs its workers, threads and web app from. They are copied into its home, because
 * they are loaded on demand, and by then an upgrade may have moved or replaced the install.
 */
export class Build {
  readonly #install: string;
  readonly #copy: string;
  readonly #id: string | undefined;
  readonly #isStartedFromCopy: boolean;
  #hasCopy: boolean;

  constructor(install: string, copy: string) {
    this.#install = install;
    this.#copy = copy;
    this.#id = buildIdOf(install);
    this.#isStartedFromCopy = basename(install) === basename(copy);
    this.#hasCopy = this.#isStartedFromCopy;
  }

  /** The copy, or the install if there is none. */
  get directory(): string {
    return this.#hasCopy && isBuilt(this.#copy) ? this.#copy : this.#install;
  }

  /** The caller must hold the home's lock. If it rejects, as on a full disk, the install is used. */
  async makeCopy(): Promise<void> {
    if (this.#hasCopy) return;
    const files = filesToCopy(this.#install);
    // The copy is not synced, so a power cut can leave files of it empty.
    const isWhole = ([name, source]: [string, string]): boolean =>
      statSync(join(this.#copy, name), { throwIfNoEntry: false })?.size === statSync(source).size;
    if (buildIdOf(this.#copy) !== this.#id || !files.every(isWhole)) await this.#replaceCopy(files);
    // Fails in a home that is mounted noexec.
    accessSync(join(this.#copy, RIPGREP), constants.X_OK);
    this.#hasCopy = true;
  }

  status(): NonNullable<Health["install"]> {
    const changed = this.#isStartedFromCopy || buildIdOf(this.#install) !== this.#id;
    return { directory: this.#install, changed, fault: this.#fault() ?? null };
  }

  #fault(): string | undefined {
    if (findNode() === undefined) return `Node is gone from ${process.execPath}, and is not on the PATH.`;
    if (buildIdOf(this.directory) !== this.#id || !isBuilt(this.directory))
      return `The supervisor has no copy of its build in ${this.#copy}, and ${this.#install} was moved or replaced.`;
    if (this.#hasCopy && !existsSync(join(this.#copy, RIPGREP))) return `Files were deleted from ${this.#copy}.`;
    return undefined;
  }

  async #replaceCopy(files: readonly [string, string][]): Promise<void> {
    const draft = `${this.#copy}.new`;
    const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });
    try {
      await Promise.all([draft, this.#copy].map(remove));
      for (const directory of new Set(files.map(([name]) => dirname(join(draft, name)))))
        await mkdir(directory, { recursive: true, mode: 0o700 });
      const copies = files.map(([name, source]) => copyFile(source, join(draft, name), constants.COPYFILE_FICLONE));
      // Wait for every copy first, so that none is still writing when a failure removes the draft.
      await waitForAll(copies);
      if (buildIdOf(this.#install) !== this.#id) throw new Error("the install changed meanwhile");
      await rename(draft, this.#copy);
    } finally {
      await remove(draft);
    }
  }
}

import {
  chmodSync,
  lchownSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { FabroError, messageOf } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import { holdsFiles, statOf, withParents } from "../files.ts";
import type { Contents } from "./contents.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const versionOf = (stats: Stats | undefined): string =>
  stats && !stats.isDirectory() ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : "";

/**
 * Changes many files atomically. New contents are staged first, so a full disk fails before any file has changed.
 * Then everything moves by rename, which can be rolled back.
 */
export class FileSwap {
  readonly #root: string;
  readonly #staging: string;
  /** By path: the staged file, unless the path is deleted, and what was there when it was staged. */
  readonly #changes = new Map<string, { staged?: string; version: string }>();
  #holdsOriginals = false;
  #count = 0;

  static async within<Result>(root: string, work: (swap: FileSwap) => Promise<Result>): Promise<Result> {
    const swap = new FileSwap(root);
    // The renames are synchronous, so a handler can run only before or after them all.
    const onSignal = (signal: NodeJS.Signals): void => {
      swap.#discard();
      process.kill(process.pid, signal);
    };
    for (const signal of SIGNALS) process.once(signal, onSignal);
    try {
      writeFileSync(join(swap.#staging, ".gitignore"), "*\n");
      return await work(swap);
    } finally {
      swap.#discard();
      for (const signal of SIGNALS) process.off(signal, onSignal);
    }
  }

  private constructor(root: string) {
    this.#root = root;
    // Stage inside the checkout, since a rename cannot cross file systems.
    this.#staging = mkdtempSync(join(root, ".fabro-apply-"));
  }

  /** With no `contents`, the path is deleted. */
  stage(path: string, contents: Contents | undefined): void {
    const old = statOf(join(this.#root, path));
    const staged = contents && this.#newName();
    this.#changes.set(path, { staged, version: versionOf(old) });
    if (!contents || !staged) return;
    if (contents.isLink) symlinkSync(contents.bytes, staged);
    else
      writeFileSync(staged, contents.bytes, { mode: contents.isExecutable ? 0o777 : 0o666, flush: old !== undefined });
    if (old && process.getuid?.() === 0) lchownSync(staged, old.uid, old.gid);
    if (contents.permissions !== undefined) chmodSync(staged, contents.permissions);
  }

  commit(): void {
    const root = this.#root;
    const reversals: (() => void)[] = [];
    const move = (from: string, to: string): void => {
      renameSync(from, to);
      reversals.push(() => renameSync(to, from));
    };
    const place = (path: string, staged: string): void => {
      for (const directory of withParents(path)
        .slice(0, -1)
        .map((parent) => join(root, parent))) {
        if (statOf(directory)?.isDirectory()) continue;
        mkdirSync(directory);
        reversals.push(() => rmdirSync(directory));
      }
      const target = join(root, path);
      if (statOf(target) && holdsFiles(target)) throw new Error(`${path} is in the way`);
      if (statOf(target)) move(target, this.#newName());
      move(staged, target);
    };
    const changes = [...this.#changes];
    const edited = changes.find(([path, { version }]) => versionOf(statOf(join(root, path))) !== version);
    if (edited) throw new Error(`${edited[0]} changed meanwhile`);
    try {
      for (const [path, { version }] of changes)
        if (version && statOf(join(root, path))) move(join(root, path), this.#newName());
      for (const [path, { staged }] of changes) if (staged) place(path, staged);
    } catch (error) {
      this.#reverse(reversals, error);
      throw error;
    }
    for (const [path, { staged }] of changes) if (!staged) this.#removeEmptyParents(path);
  }

  #reverse(reversals: readonly (() => void)[], cause: unknown): void {
    try {
      for (const reverse of reversals.toReversed()) reverse();
    } catch (error) {
      this.#holdsOriginals = true;
      const what = `Some files were changed (${messageOf(cause)}), and could not be put back (${messageOf(error)})`;
      throw new FabroError("partly_applied", `${what}. The originals are in ${this.#staging}.`);
    }
  }

  /** Removes emptied directories as git does, except for the current directory and its parents. */
  #removeEmptyParents(path: string): void {
    for (
      let parent = dirname(path);
      parent !== "." && !isInside(process.cwd(), join(this.#root, parent));
      parent = dirname(parent)
    ) {
      try {
        rmdirSync(join(this.#root, parent));
      } catch {
        return;
      }
    }
  }

  #newName(): string {
    return join(this.#staging, String(this.#count++));
  }

  #discard(): void {
    if (!this.#holdsOriginals) rmSync(this.#staging, { recursive: true, force: true });
  }
}

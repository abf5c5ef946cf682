import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { FabroError, isEnvFile, messageOf } from "@fabro/protocol";
import { isInside, realPathOf, waitForAll } from "@fabro/system";
import { statOf } from "../files.ts";
import { copyTree } from "./copy-tree.ts";
import { ifMissing } from "./list-tree.ts";
import { type CopyPlace, readManifest } from "./manifest.ts";
import { type Move, movesOf } from "./moves.ts";
import { holds, isObstructed, overlaps } from "./paths.ts";
import { programRunner, type RunProgram } from "./programs.ts";
import type { Baseline, Copy } from "./record.ts";
import {
  copiesOf,
  discard,
  fingerprintOf,
  hasOriginal,
  listingOf,
  readRecord,
  stampOf,
  writeRecord,
} from "./record.ts";
import { relocate, rewriteFile } from "./relocate.ts";
import { relocateEnvFile } from "./variables.ts";

/** Makes a working tree's planned copies in the background. After an abort, `ready` rejects with the signal's reason. */
export class Copier {
  readonly #place: CopyPlace;
  readonly #run: RunProgram;
  readonly #signal: AbortSignal;
  /** By the copy's directory: the name that it is being copied to there. */
  readonly #staged = new Map<string, Promise<string | undefined>>();
  /** By the copy's directory: aborted once something waits for that copy. */
  readonly #needed = new Map<string, AbortController>();
  readonly #delayMs: number;
  #jobs: { directory: string; locations: string[]; done: Promise<void> }[] = [];

  /** A large copy begins after `delayMs`, or as soon as it is needed. */
  constructor(
    place: CopyPlace,
    { env, signal, delayMs = 0 }: { env: Record<string, string>; signal: AbortSignal; delayMs?: number },
  ) {
    this.#delayMs = delayMs;
    this.#place = place;
    this.#run = programRunner(place, env, signal);
    this.#signal = signal;
  }

  /** For a new working tree: begins to copy what is planned so far, and leaves the tree itself alone until `start`. */
  stageEarly(): void {
    for (const copy of copiesOf(this.#place, readManifest(this.#place.records))) this.#stage(copy).catch(() => {});
  }

  /** Starts every planned copy that the run has not been given, and returns at once. */
  start(): this {
    const manifest = readManifest(this.#place.records);
    const moves = movesOf(this.#place, manifest);
    this.#jobs = copiesOf(this.#place, manifest).map((copy) => {
      const done = this.#provide(copy, moves).catch((cause: unknown) => {
        this.#signal.throwIfAborted();
        const message = `Could not copy ${copy.from} into the workspace: ${messageOf(cause)}`;
        throw new FabroError("no_workspace", message, { cause });
      });
      // Avoid an unhandled rejection, since nothing may ever await this copy.
      done.catch(() => {});
      return { directory: copy.directory, locations: [copy.to, join(realPathOf(copy.root), copy.path)], done };
    });
    return this;
  }

  /** Waits for the copies at, above or below some absolute paths, or for all. */
  async ready(paths?: readonly string[]): Promise<void> {
    if (!paths) {
      for (const needed of this.#needed.values()) needed.abort();
      await Promise.allSettled(this.#staged.values());
      return this.#waitFor(["/"]);
    }
    await this.#waitFor(paths.map((path) => resolve(path)));
    // A path may lead into a copy through a link, which may itself have been copied just now.
    await this.#waitFor(paths.map(realPathOf));
  }

  async #waitFor(paths: readonly string[]): Promise<void> {
    const isWanted = (at: string): boolean => paths.some((path) => path === "/" || overlaps(path, at));
    const wanted = this.#jobs.filter(({ locations }) => locations.some(isWanted));
    for (const { directory } of wanted) this.#needed.get(directory)?.abort();
    await waitForAll(wanted.map(({ done }) => done));
  }

  #stage(copy: Copy): Promise<string | undefined> {
    const staging =
      this.#staged.get(copy.directory) ?? stage(copy, originalOf(this.#place, copy), this.#delayedRun(copy));
    this.#staged.set(copy.directory, staging);
    return staging;
  }

  #delayedRun({ directory }: Copy): RunProgram {
    if (this.#delayMs === 0) return this.#run;
    const needed = new AbortController();
    this.#needed.set(directory, needed);
    const due = delay(this.#delayMs, undefined, { signal: needed.signal }).catch(() => {});
    return (...args) => due.then(() => this.#run(...args));
  }

  async #provide(copy: Copy, moves: readonly Move[]): Promise<void> {
    const record = readRecord(copy);
    if (record?.kind === "adopted" && !record.isRelocated) {
      if (holds(copy.root, copy.path)) await relocate(copy, copy.to, moves, this.#run);
      writeRecord(copy, { ...record, isRelocated: true });
    }
    if (record) return;
    try {
      const staging = await this.#stage(copy);
      if (staging === undefined) return;
      const staged = join(copy.directory, staging);
      if (isEnvFile(copy.path)) await rewriteFile(staged, (text) => relocateEnvFile(this.#place, text), moves);
      const listing = await relocate(copy, staged, moves, this.#run);
      writeRecord(copy, { ...(await takeBaseline(copy, staged, listing)), staging });
      this.#signal.throwIfAborted();
      if (!isVacant(copy)) return await discard(copy);
      mkdirSync(dirname(copy.to), { recursive: true });
      renameSync(staged, copy.to);
    } catch (error) {
      // Free the space, in case the disk is full. An abort must be quick, so it leaves that to the next start.
      if (!this.#signal.aborted) await discard(copy).catch(() => {});
      throw error;
    }
  }
}

function isVacant({ root, path, to }: Copy): boolean {
  return !isObstructed(root, path) && !statOf(to);
}

/** A link out of the checkout would let the run write to the user's own `.env` or packages, so those are copied. */
function originalOf({ source, checkout }: CopyPlace, { from, path }: Copy): string {
  const [real, root] = [realPathOf(from), realPathOf(checkout)];
  // An agent may have made the links of any other source.
  if (realPathOf(source) !== root || isInside(real, root)) return from;
  const stats = statOf(real);
  return stats?.isFile() || (stats?.isDirectory() && basename(path) === "node_modules") ? real : from;
}

/** Copies the original into the copy's own directory. Returns its name there, unless there is nothing to copy. */
async function stage(copy: Copy, original: string, run: RunProgram): Promise<string | undefined> {
  // The `cp` of a killed worker may still be writing here, which is also why each attempt has a new name.
  await discard(copy).catch(() => {});
  if (!isVacant(copy) || !hasOriginal(copy)) return undefined;
  const staging = randomUUID();
  await mkdir(copy.directory, { recursive: true, mode: 0o700 });
  await copyTree(original, join(copy.directory, staging), run).catch(ifMissing(undefined));
  return statOf(join(copy.directory, staging)) && staging;
}

async function takeBaseline(copy: Copy, staged: string, listing: readonly string[]): Promise<Baseline> {
  const fingerprint = await fingerprintOf(staged);
  if (fingerprint) return { kind: "file", fingerprint };
  const touch = (file: string): number => {
    writeFileSync(file, "x");
    return statSync(file).mtimeMs;
  };
  const stampedAt = touch(stampOf(copy));
  await writeFile(listingOf(copy), listing.join("\0"));
  // File times are coarse. Wait for the next tick, or an edit in the stamp's own tick would be missed.
  while (touch(join(copy.directory, "clock")) === stampedAt) await delay(1);
  return { kind: "directory" };
}

import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { FabroError, messageOf } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import { statOf } from "../files.ts";
import { copyTree, settle } from "./copy-tree.ts";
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
import { relocate } from "./relocate.ts";

interface Copier {
  moves: readonly Move[];
  run: RunProgram;
  signal: AbortSignal;
}

/**
 * Starts every planned copy that the run has not been given, and returns at once. `ready` waits for the copies at,
 * above or below some absolute paths, or for all. After an abort it rejects with the signal's reason.
 */
export function startCopies(
  place: CopyPlace,
  { env, signal }: { env: Record<string, string>; signal: AbortSignal },
): { ready(paths?: readonly string[]): Promise<void> } {
  const manifest = readManifest(place.records);
  const copier = { moves: movesOf(place, manifest), run: programRunner(place, env, signal), signal };
  const jobs = copiesOf(place, manifest).map((copy) => {
    const done = provide(copy, copier).catch((cause: unknown) => {
      signal.throwIfAborted();
      const message = `Could not copy ${copy.from} into the workspace: ${messageOf(cause)}`;
      throw new FabroError("no_workspace", message, { cause });
    });
    // Avoid an unhandled rejection, since nothing may ever await this copy.
    done.catch(() => {});
    return { locations: [copy.to, join(realPathOf(copy.root), copy.path)], done };
  });
  const waitFor = (paths: readonly string[]): Promise<void> =>
    settle(
      jobs
        .filter(({ locations }) => locations.some((at) => paths.some((path) => path === "/" || overlaps(path, at))))
        .map(({ done }) => done),
    );
  return {
    async ready(paths = ["/"]) {
      await waitFor(paths.map((path) => resolve(path)));
      // A path may lead into a copy through a link, which may itself have been copied just now.
      await waitFor(paths.map(realPathOf));
    },
  };
}

function isVacant({ root, path, to }: Copy): boolean {
  return !isObstructed(root, path) && !statOf(to);
}

async function provide(copy: Copy, { moves, run, signal }: Copier): Promise<void> {
  const record = readRecord(copy);
  if (record?.kind === "adopted" && !record.isRelocated) {
    if (holds(copy.root, copy.path)) await relocate(copy, copy.to, moves);
    writeRecord(copy, { ...record, isRelocated: true });
  }
  if (record) return;
  // The `cp` of a killed worker may still be writing here, which is also why each attempt has a new name.
  await discard(copy).catch(() => {});
  if (!isVacant(copy) || !hasOriginal(copy)) return;
  const staging = randomUUID();
  const staged = join(copy.directory, staging);
  try {
    await mkdir(copy.directory, { recursive: true, mode: 0o700 });
    await copyTree(copy.from, staged, run).catch(ifMissing(undefined));
    if (!statOf(staged)) return;
    const listing = await relocate(copy, staged, moves);
    writeRecord(copy, { ...(await takeBaseline(copy, staged, listing)), staging });
    signal.throwIfAborted();
    if (!isVacant(copy)) return await discard(copy);
    mkdirSync(dirname(copy.to), { recursive: true });
    renameSync(staged, copy.to);
  } catch (error) {
    // Free the space, in case the disk is full. An abort must be quick, so it leaves that to the next start.
    if (!signal.aborted) await discard(copy).catch(() => {});
    throw error;
  }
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

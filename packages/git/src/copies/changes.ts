import { readFile, readlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { isEnvFile } from "@fabro/protocol";
import { isInside, realPathOf } from "@fabro/system";
import { statOf } from "../files.ts";
import { findInstall, GENERATED, type TreeChanges } from "./installs.ts";
import { listTree } from "./list-tree.ts";
import { type CopyPlace, type Manifest, readManifest } from "./manifest.ts";
import { type Move, movesOf } from "./moves.ts";
import { CACHE, holds, outermost } from "./paths.ts";
import { pathsIn, programRunner, type RunProgram } from "./programs.ts";
import { BUILD_PRODUCT, isEnvironment } from "./python.ts";
import type { Baseline, Copy } from "./record.ts";
import { copiesOf, copyInWorkspace, fingerprintOf, listingOf, readRecord, stampOf } from "./record.ts";
import { linkDestination } from "./relocate.ts";
import { selectByPatterns, withWholeEnvironments } from "./select.ts";
import { relocateEnvFile } from "./variables.ts";

export interface ChangedCopy {
  /** Relative to the workspace, or absolute for an environment beside it. */
  path: string;
  /** False if losing the change loses nothing: a deletion, or something that an install or a build can recreate. */
  isWork: boolean;
}

export interface Inspector {
  place: CopyPlace;
  moves: readonly Move[];
  run: RunProgram;
}

const MAX_FILES_NAMED = 20;

export function inspectorOf(place: CopyPlace, manifest: Manifest): Inspector {
  const run = programRunner(place, { PATH: process.env.PATH ?? "" });
  return { place, moves: movesOf(place, manifest), run };
}

/** What the run changed in its copies, and what it made among `ignored` that the copy patterns match. */
export async function changedCopies(place: CopyPlace, ignored: readonly string[]): Promise<ChangedCopy[]> {
  const manifest = readManifest(place.records);
  const inspector = inspectorOf(place, manifest);
  const planned = copiesOf(place, manifest).map((copy) => ({ copy, baseline: readRecord(copy) }));
  const given = planned.filter(({ baseline }) => baseline);
  const ignoredNow = withWholeEnvironments(place.target, ignored);
  const made = outermost([
    ...selectByPatterns(place.target, ignoredNow, manifest.patterns),
    // The run may have filled the place of a copy that it never got.
    ...manifest.paths.filter((path) => ignoredNow.includes(path)),
  ])
    .filter((path) => !CACHE.test(path) && !given.some(({ copy }) => isInside(path, copy.label)))
    .map((path) => ({ copy: copyInWorkspace(place, path), baseline: undefined }));
  const changes = await Promise.all(
    [...given, ...made].map(({ copy, baseline }) => changesIn(copy, baseline, inspector)),
  );
  return changes.flat().sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** With no baseline, everything in the copy counts as made by the run. */
export async function changesIn(
  copy: Copy,
  baseline: Baseline | undefined,
  inspector: Inspector,
): Promise<ChangedCopy[]> {
  const whole = (isWork: boolean): ChangedCopy[] => [{ path: copy.label, isWork }];
  if (!holds(copy.root, copy.path)) return baseline && statOf(originalPath(copy, "", inspector)) ? whole(false) : [];
  const isBuilt = BUILD_PRODUCT.test(copy.path);
  const stats = statOf(copy.to);
  const stampedAt = baseline ? (statOf(stampOf(copy))?.mtimeMs ?? 0) : 0;
  if (!stats?.isDirectory()) {
    if (baseline?.kind === "file" && baseline.fingerprint === (await fingerprintOf(copy.to))) return [];
    if (baseline?.kind === "adopted" && stats?.isFile() && stats.mtimeMs <= stampedAt) return [];
    return (await isAsInCheckout(copy, "", inspector)) ? [] : whole(!isBuilt);
  }

  const changes = await treeChanges(copy, baseline, inspector.run);
  const install = findInstall(copy, changes, stampedAt);
  // Neither an empty venv that the run made nor a Bun install has an install marker.
  const isReplaceable =
    isBuilt || (!baseline && !install && (basename(copy.path) === "node_modules" || isEnvironment(copy.to)));
  if (isReplaceable) return (await differing(copy, changes.written, 1, inspector)).length > 0 ? whole(false) : [];
  const isGenerated = (path: string): boolean => basename(copy.path) === "node_modules" && GENERATED.test(path);
  const byHand = changes.written.filter(install?.isHandEdit ?? ((path) => !isGenerated(path)));
  const edits = await differing(copy, byHand, MAX_FILES_NAMED, inspector);
  // After an install only the markers are compared, since every other file may have been written anew.
  const installed = install?.markers.length
    ? install.markers
    : changes.written.filter((path) => install || isGenerated(path));
  const isAltered =
    changes.deleted.some((path) => statOf(originalPath(copy, path, inspector))) ||
    (await differing(copy, installed, 1, inspector)).length > 0;
  return [...(isAltered ? whole(false) : []), ...edits.map((path) => ({ path: join(copy.label, path), isWork: true }))];
}

/** Uses only file times and names, so that the user's later edits to the original do not count as changes. */
async function treeChanges(copy: Copy, baseline: Baseline | undefined, run: RunProgram): Promise<TreeChanges> {
  const find = (...tests: string[]): Promise<Buffer> => run("find", [".", ...tests, "-print0"], copy.to);
  const withoutCaches = (paths: string[]): string[] => paths.filter((path) => !CACHE.test(path)).sort();
  if (baseline?.kind !== "directory") {
    // The links of an adopted copy are all newer than the stamp.
    const tests = baseline?.kind === "adopted" ? ["-type", "f", "-newer", stampOf(copy)] : ["!", "-type", "d"];
    return { written: withoutCaches(pathsIn(await find(...tests))), deleted: [], existed: () => false };
  }
  // Compare ctimes, since `cp -p` and `tar` set the mtime back.
  const [touched, now, listing] = await Promise.all([
    find("!", "-type", "d", "-cnewer", stampOf(copy)),
    listTree(copy.to),
    readFile(listingOf(copy), "utf8"),
  ]);
  const [before, written] = [new Set(listing.split("\0").filter(Boolean)), new Set(pathsIn(touched))];
  // The files of a directory that was moved here keep their ctimes.
  for (const [path, entry] of now) if (!before.has(path) && !entry.isDirectory()) written.add(path);
  return {
    written: withoutCaches([...written]),
    deleted: withoutCaches([...before].filter((path) => !now.has(path))),
    existed: (path) => before.has(path),
  };
}

/** Up to `limit` of the `paths` that differ from the checkout's. */
async function differing(copy: Copy, paths: string[], limit: number, inspector: Inspector): Promise<string[]> {
  const found: string[] = [];
  for (const path of paths) {
    if (!(await isAsInCheckout(copy, path, inspector)) && found.push(path) === limit) break;
  }
  return found;
}

function originalPath(copy: Copy, path: string, { place: { checkout } }: Inspector): string {
  return copy.label === copy.path ? join(checkout, copy.path, path) : join(copy.from, path);
}

/** True too for a socket or a FIFO, which holds nothing to lose. */
async function isAsInCheckout(copy: Copy, path: string, inspector: Inspector): Promise<boolean> {
  const [ours, theirs] = [join(copy.to, path), originalPath(copy, path, inspector)];
  const stats = statOf(ours);
  try {
    if (stats?.isSymbolicLink()) {
      const [destination, original] = await Promise.all([readlink(ours), readlink(theirs)]);
      return destination === original || destination === linkDestination(copy, path, original, inspector.moves);
    }
    if (!stats?.isFile()) return true;
    const original = realPathOf(theirs);
    if (path === "" && isEnvFile(copy.path) && statOf(original)?.isFile()) {
      const [mine, users] = await Promise.all([readFile(ours, "utf8"), readFile(original, "utf8")]);
      // Copied back as it is, it would name a workspace that is about to be deleted.
      return !users.includes(inspector.place.target) && [users, relocateEnvFile(inspector.place, users)].includes(mine);
    }
    return stats.size === statOf(original)?.size && (await fingerprintOf(ours)) === (await fingerprintOf(original));
  } catch {
    return false;
  }
}

import { createHash } from "node:crypto";
import { createReadStream, rmSync } from "node:fs";
import { readlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { removeTree } from "@fabro/system";
import { statOf } from "../files.ts";
import { type CopyPlace, type Manifest, readJson, writeJson } from "./manifest.ts";
import { entriesOf, holds } from "./paths.ts";

export interface Copy {
  /** The path shown to the user: relative if in the workspace, absolute if beside it. */
  label: string;
  /** The original is `path` below `root`. */
  original: { root: string; path: string };
  /** The copy is `path` below `root`. */
  root: string;
  path: string;
  from: string;
  to: string;
  /** Holds the record, the stamp and the listing, and the copy itself while it is made or freed. */
  directory: string;
}

/** What a copy was like when the run got it. */
export type Baseline =
  | { kind: "file"; fingerprint: string }
  /** The listing names its entries, and none has a ctime later than the stamp. */
  | { kind: "directory" }
  /** Made by an earlier release, which kept mtimes. The stamp is as old as the workspace. */
  | { kind: "adopted"; isRelocated: boolean };

/**
 * Written before the copy is renamed into place from `staging`. The copy counts as in place exactly when `staging`
 * does not exist, so one atomic rename both moves a copy and records the move, in either direction.
 */
export type CopyRecord = Baseline & { staging: string };

export const stampOf = (copy: Copy): string => join(copy.directory, "stamp");
export const listingOf = (copy: Copy): string => join(copy.directory, "listing");
const recordOf = (copy: Copy): string => join(copy.directory, "record.json");

function copyAt(place: CopyPlace, original: Copy["original"], root: string, path: string): Copy {
  const to = join(root, path);
  const label = root === place.target ? path : to;
  const key = createHash("sha256").update(label).digest("hex").slice(0, 16);
  const directory = join(place.records, "copies", key);
  return { label, original, root, path, from: join(original.root, original.path), to, directory };
}

export function copyInWorkspace(place: CopyPlace, path: string): Copy {
  return copyAt(place, { root: place.source, path }, place.target, path);
}

export function copiesOf(place: CopyPlace, { paths, outside }: Manifest): Copy[] {
  return [
    ...paths.map((path) => copyInWorkspace(place, path)),
    ...outside.map(({ name, from }) =>
      copyAt(place, { root: dirname(from), path: basename(from) }, place.outside, name),
    ),
  ];
}

export function hasOriginal({ original }: Copy): boolean {
  return holds(original.root, original.path);
}

/** Undefined unless the run has been given the copy. The run may have deleted it since. */
export function readRecord(copy: Copy): CopyRecord | undefined {
  const record = readJson<CopyRecord>(recordOf(copy));
  return record && !statOf(join(copy.directory, record.staging)) ? record : undefined;
}

export function writeRecord(copy: Copy, record: CopyRecord): void {
  writeJson(recordOf(copy), record);
}

export function dropRecord(copy: Copy): void {
  rmSync(recordOf(copy), { force: true });
}

/** Deletes the record and staged files of a copy that is not in place. */
export async function discard(copy: Copy): Promise<void> {
  // Drop the record first, since a record whose staged copy is gone means that the copy is in place.
  dropRecord(copy);
  for (const { name } of entriesOf(copy.directory)) await removeTree(join(copy.directory, name));
}

/** Identifies a file's bytes or a link's destination. Undefined for anything else. */
export async function fingerprintOf(path: string): Promise<string | undefined> {
  const stats = statOf(path);
  if (stats?.isSymbolicLink()) return `link ${await readlink(path)}`;
  if (!stats?.isFile()) return undefined;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}

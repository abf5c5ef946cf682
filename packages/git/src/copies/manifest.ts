import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export interface CopyPlace {
  /** The user's checkout. */
  checkout: string;
  /** Where copies come from: the checkout, or a parallel branch's parent workspace, whose links are never followed. */
  source: string;
  /** The top of the workspace. */
  target: string;
  /** Private to this workspace, on the target's file system and out of the agent's reach. */
  records: string;
  /** A directory beside the workspace, for copies of environments that cannot go inside it. */
  outside: string;
}

export interface OutsideEnvironment {
  /** The copy's name in `outside`. */
  name: string;
  from: string;
  /** Where the copy is, for a parallel branch to copy from. */
  copy: string;
  /** Every path by which variables and files may name it. */
  aliases: string[];
}

/** The planned copies. Each copy's progress is in its own record. */
export interface Manifest {
  paths: string[];
  outside: OutsideEnvironment[];
  /** Absent for the default. */
  patterns?: readonly string[] | undefined;
  interpreters: string[];
  /** Relative paths that editable installs import from, for Python installations that are not copied. */
  importPaths: string[];
  /** Whether a variable's path is mapped into the workspace even if nothing is there. */
  movesAllPaths?: boolean;
}

const MANIFEST = "copies.json";

export function readJson<Value>(file: string): Value | undefined {
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

/** Writes atomically. */
export function writeJson(file: string, value: unknown): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, JSON.stringify(value));
  renameSync(`${file}.new`, file);
}

export function hasManifest(records: string): boolean {
  return existsSync(join(records, MANIFEST));
}

export function readManifest(records: string): Manifest {
  return readJson<Manifest>(join(records, MANIFEST)) ?? { paths: [], outside: [], interpreters: [], importPaths: [] };
}

export function writeManifest(records: string, manifest: Manifest): void {
  writeJson(join(records, MANIFEST), manifest);
}

/** Relative to the workspace, whether or not the copies are made yet. */
export function copiedPaths(records: string): string[] {
  return readManifest(records).paths;
}

/** Where the base interpreters of the copied environments are, for a sandbox to mount. */
export function interpreterDirectories(records: string): string[] {
  return readManifest(records).interpreters;
}

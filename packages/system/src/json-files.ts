import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ULID_PATTERN } from "@fabro/protocol";

/** Replaces a private file in one step. */
export function writeJson(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
}

export function readJson<Value>(path: string): Value | undefined {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

/** The files of a directory that are named by an id. */
export function idsIn(directory: string): string[] {
  return existsSync(directory) ? readdirSync(directory).filter((name) => ULID_PATTERN.test(name)) : [];
}

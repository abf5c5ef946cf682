// A browser has no keys, so `fabro web` keeps its environment for the work that is started from one.
import type { Environment } from "@fabro/protocol";
import type { Home } from "./home.ts";
import { readJson, writeJson } from "./json-files.ts";

export interface WebEnvironment {
  /** Where the command was run. */
  directory: string;
  /** The root of its repository, if it was in one. The environment is for all of that, and for no other. */
  repository?: string;
  env: Environment;
}

export const scopeOf = ({ repository, directory }: WebEnvironment): string => repository ?? directory;

/** Newest first. */
export function readWebEnvironments(home: Home): WebEnvironment[] {
  return readJson<{ environments?: WebEnvironment[] }>(home.webEnv)?.environments ?? [];
}

export function keepWebEnvironment(home: Home, kept: WebEnvironment): void {
  const others = readWebEnvironments(home).filter((other) => scopeOf(other) !== scopeOf(kept));
  writeJson(home.webEnv, { environments: [kept, ...others] });
}

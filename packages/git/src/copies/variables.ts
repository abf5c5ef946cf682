import { join } from "node:path";
import { isInside } from "@fabro/system";
import { statOf } from "../files.ts";
import { type CopyPlace, type Manifest, readManifest } from "./manifest.ts";
import { movePath, movesOf } from "./moves.ts";
import { overlaps } from "./paths.ts";

/** Mapped even if the target is missing, which beats running the checkout's code or installing into the user's venv. */
const ALWAYS_MOVED = new Set(["PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PWD"]);
/** In a list that colons separate, or in a URL that has no host, such as `sqlite:////a/b`. */
const ABSOLUTE_PATH = /(?<=^|:|:\/{2,3})\/[^/:][^:?]*/g;
const ASSIGNMENT = /^([\uFEFF \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?)([^"'#\r\n]*[^"'#\s])/gm;

export function pathsInValues(values: Iterable<string>): string[] {
  return [...values].flatMap((value) => value.match(ABSOLUTE_PATH) ?? []);
}

export function valuesInEnvFile(text: string): string[] {
  return [...text.matchAll(ASSIGNMENT)].map(([, , , value = ""]) => value);
}

/**
 * Maps each path in a variable's value that leads into the checkout, so that nothing writes to the user's own data.
 * In a repository at ~ most such paths are no part of the project, so only those that the workspace has are mapped.
 */
function relocatorOf(place: CopyPlace, manifest: Manifest): (name: string, value: string) => string {
  const moves = movesOf(place, manifest);
  const planned = manifest.paths.map((path) => join(place.target, path));
  const isProvided = (path: string): boolean =>
    isInside(path, place.outside) || planned.some((copy) => overlaps(path, copy)) || statOf(path) !== undefined;
  return (name, value) =>
    name === "HOME" || name.startsWith("FABRO_")
      ? value
      : value.replace(ABSOLUTE_PATH, (path) => {
          const moved = movePath(moves, path);
          return moved !== path &&
            (manifest.movesAllPaths || ALWAYS_MOVED.has(name) || isProvided(moved.replace(/\/$/, "")))
            ? moved
            : path;
        });
}

export function relocateEnvFile(place: CopyPlace, text: string): string {
  const relocate = relocatorOf(place, readManifest(place.records));
  return text.replace(ASSIGNMENT, (_, start, name, value) => start + relocate(name, value));
}

/** The variables for commands in the workspace. The same before and after the copies are made. */
export function relocateEnvironment(place: CopyPlace, env: Record<string, string>): Record<string, string> {
  const manifest = readManifest(place.records);
  const relocate = relocatorOf(place, manifest);
  const relocated = Object.fromEntries(Object.entries(env).map(([name, value]) => [name, relocate(name, value)]));
  if (manifest.importPaths.length > 0) {
    const own = relocated.PYTHONPATH ? relocated.PYTHONPATH.split(":") : [];
    const editable = manifest.importPaths.map((path) => join(place.target, path));
    relocated.PYTHONPATH = [...new Set([...own, ...editable])].join(":");
  }
  return relocated;
}

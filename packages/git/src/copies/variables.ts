import { join } from "node:path";
import { isInside } from "@fabro/system";
import { statOf } from "../files.ts";
import { type CopyPlace, readManifest } from "./manifest.ts";
import { movePath, movesOf } from "./moves.ts";
import { overlaps } from "./paths.ts";

/** Mapped even if the target is missing, which beats running the checkout's code or installing into the user's venv. */
const ALWAYS_MOVED = new Set(["PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PWD"]);

/** The variables for commands in the workspace. The same before and after the copies are made. */
export function relocateEnvironment(place: CopyPlace, env: Record<string, string>): Record<string, string> {
  const manifest = readManifest(place.records);
  const moves = movesOf(place, manifest);
  const planned = manifest.paths.map((path) => join(place.target, path));
  const isProvided = (path: string): boolean =>
    isInside(path, place.outside) || planned.some((copy) => overlaps(path, copy)) || statOf(path) !== undefined;
  const relocate = (name: string, entry: string): string => {
    // A leading // is the rest of a URL that was split at its colon.
    if (!/^\/[^/]/.test(entry)) return entry;
    const moved = movePath(moves, entry);
    return moved !== entry && (ALWAYS_MOVED.has(name) || isProvided(moved.replace(/\/$/, ""))) ? moved : entry;
  };
  const relocated = { ...env };
  for (const [name, value] of Object.entries(env)) {
    if (name === "HOME" || name.startsWith("FABRO_")) continue;
    relocated[name] = value.replace(/[^:]+/g, (entry) => relocate(name, entry));
  }
  if (manifest.importPaths.length > 0) {
    const own = relocated.PYTHONPATH ? relocated.PYTHONPATH.split(":") : [];
    const editable = manifest.importPaths.map((path) => join(place.target, path));
    relocated.PYTHONPATH = [...new Set([...own, ...editable])].join(":");
  }
  return relocated;
}

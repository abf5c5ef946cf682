import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./world.ts";

export const HOMES = join(ROOT, "fixtures", "homes");
/** Stands for the scratch directory that a home was recorded in. Nothing else in its files was changed. */
export const FIXTURE_ROOT = "/fixture";

/** Puts a recorded home, and the project that its run works on, in a world. */
export function restoreHome(world, directory) {
  cpSync(join(HOMES, "project"), world.project, { recursive: true });
  for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const path = join(entry.parentPath, entry.name);
    const text = readFileSync(path, "utf8").replaceAll(FIXTURE_ROOT, world.root);
    world.write(join(world.home, path.slice(directory.length)), text);
  }
}

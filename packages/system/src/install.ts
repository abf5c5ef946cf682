// An install is a directory with bin/ and dist/. It can be moved, replaced or deleted while its processes run.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export const isBuilt = (install: string): boolean => existsSync(join(install, "dist", "main.js"));

/** The Node that runs this process or, if an upgrade has removed that, the one on the PATH. */
export function findNode(): string | undefined {
  const onPath = (process.env.PATH ?? "").split(delimiter).filter((directory) => directory.startsWith("/"));
  return [process.execPath, ...onPath.map((directory) => join(directory, "node"))].find(existsSync);
}

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { shellQuote } from "@fabro/protocol";
import { findNode } from "@fabro/system";

function realPath(path: string): string | undefined {
  try {
    return realpathSync(path);
  } catch {
    return undefined;
  }
}

/** Every file of the bundle lies directly in dist/. The directory may have been moved since this process started. */
export function installDirectory(): string {
  return resolve(fileURLToPath(new URL("..", import.meta.url)));
}

export function selfCommand(): [node: string, script: string] {
  return [findNode() ?? process.execPath, join(installDirectory(), "bin", "fabro.js")];
}

/** Whether `fabro` in another terminal, which lacks npm's PATH, is this install. */
export function isOnPath(): boolean {
  const directories = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((directory) => !directory.includes("node_modules"));
  return directories.map((directory) => realPath(join(directory, "fabro"))).find(Boolean) === selfCommand()[1];
}

/** A command line that works when pasted into another terminal, which lacks our FABRO_HOME. */
export function commandLineFor(args: string): string {
  const [, script] = selfCommand();
  const home = resolve(process.env.FABRO_HOME || join(homedir(), ".fabro"));
  const server = process.env.FABRO_SERVER;
  const ofHome = home === join(homedir(), ".fabro") ? "" : `FABRO_HOME=${shellQuote(home)} `;
  const prefix = server ? `FABRO_SERVER=${shellQuote(server)} ` : ofHome;
  return `${prefix}${isOnPath() || !realPath(script) ? "fabro" : shellQuote(script)} ${args}`;
}

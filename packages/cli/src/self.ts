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

/** A command line that works when pasted into another terminal, which has neither our FABRO_HOME nor npm's PATH. */
export function commandLineFor(args: string): string {
  const [, script] = selfCommand();
  const directories = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((directory) => !directory.includes("node_modules"));
  const onPath = directories.map((directory) => realPath(join(directory, "fabro"))).find(Boolean) === script;
  const home = resolve(process.env.FABRO_HOME || join(homedir(), ".fabro"));
  const server = process.env.FABRO_SERVER;
  const ofHome = home === join(homedir(), ".fabro") ? "" : `FABRO_HOME=${shellQuote(home)} `;
  const prefix = server ? `FABRO_SERVER=${shellQuote(server)} ` : ofHome;
  return `${prefix}${onPath || !realPath(script) ? "fabro" : shellQuote(script)} ${args}`;
}

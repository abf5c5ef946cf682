import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { type RunSpec, shellQuote } from "@fabro/protocol";
import { bwrapCommand, readable, type SandboxPlan, systemMounts, writable } from "@fabro/sandbox";
import { interpreterDirectories } from "../copies/manifest.ts";
import type { Config } from "./config.ts";
import type { Workspace } from "./workspace.ts";

/** What a sandbox must mount besides the working tree. The store is read-only, as it hard-links the user's files. */
function sandboxPathsOf(workspace: Workspace): { readable: string[]; writable: string[] } {
  const lfs = workspace.allStates().flatMap(({ lfs }) => (lfs ? join(lfs, "objects") : []));
  const { records, outside } = workspace.copyPlace();
  mkdirSync(outside, { recursive: true });
  return { readable: [workspace.store, ...new Set(lfs), ...interpreterDirectories(records)], writable: [outside] };
}

/** A continuation inherits what is kept there. */
function besideWorkspace({ workspace }: RunSpec, runDirectory: string, name: string): string {
  return join(workspace ? dirname(workspace.directory) : runDirectory, name);
}

export const outputsOf = (spec: RunSpec, runDirectory: string): string =>
  besideWorkspace(spec, runDirectory, ".tool-output");

/** `own` is the run's workspace or an isolated branch's. A run in place has none. */
export function sandboxPlanOf(
  { spec, runDirectory, env, bounds }: { spec: RunSpec; runDirectory: string } & Pick<SandboxPlan, "env" | "bounds">,
  own: Workspace | undefined,
): SandboxPlan {
  return {
    env,
    bounds,
    fabroHome: dirname(dirname(runDirectory)),
    ownFiles: besideWorkspace(spec, runDirectory, ".sandbox-files"),
    outputs: outputsOf(spec, runDirectory),
    workspace: own?.directory ?? spec.source_directory,
    repositoryPaths: own && sandboxPathsOf(own),
  };
}

/**
 * A sandboxed run can write the script that one of the user's filters runs. These settings make fabro's git run each
 * filter in a sandbox, where it can change nothing but the working tree.
 */
export function sandboxedFilters(user: Config, { checkout: { env }, store, top, directory }: Workspace): Config {
  const mounts = [...systemMounts(), readable(store), writable(top)];
  const prefix = [
    ...bwrapCommand(env, mounts, { network: false, cwd: directory }),
    "env",
    "-i",
    `PATH=${env.PATH}`,
    "sh",
    "-c",
  ]
    .map(shellQuote)
    .join(" ")
    .replaceAll("%", "%%");
  const filters = Object.entries(user).flatMap(([key, values]) => {
    const command = values.at(-1);
    // Git LFS writes to the repository, and runs nothing that a working tree names.
    if (!/^filter\..*\.(?:clean|smudge|process)$/.test(key) || !command || /^git-lfs [\w %-]+$/.test(command))
      return [];
    // Git puts the file's name, quoted, in the place of %f, which here has to be outside our own quotes.
    return [
      [key, [`${prefix} ${shellQuote(command.replaceAll("%f", '"$0"'))}${key.endsWith(".process") ? "" : " %f"}`]],
    ];
  });
  return Object.fromEntries(filters);
}

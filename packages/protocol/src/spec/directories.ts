import type { RunSummary } from "../api/messages.ts";
import type { RunSpec } from "./run-spec.ts";

export type RunDirectories = Pick<RunSpec | RunSummary, "workspace" | "repository_root" | "source_directory">;

/** The directory that the paths of a run's comments start from. */
export function filesRootOf({ workspace, repository_root, source_directory }: RunDirectories): string {
  return workspace?.directory ?? repository_root ?? source_directory;
}

/** Where a run's stages work: the directory that it was submitted from, or that same place inside its worktree. */
export function workingDirectoryOf(spec: RunSpec, worktree = spec.workspace?.directory): string {
  const { source_directory, repository_root = source_directory } = spec;
  return worktree === undefined
    ? source_directory
    : worktree + source_directory.slice(repository_root.replace(/\/$/, "").length);
}

/** Whether the run's worker is on a machine that has neither fabro's home nor the repository. */
export function hasOwnDisk({ launcher }: Pick<RunSpec["settings"], "launcher">): boolean {
  return launcher?.shared_disk === false;
}

/** Such a machine as the user named it, or else by its own `hostname`. */
export function machineNameOf({ launcher }: Pick<RunSpec["settings"], "launcher">, hostname: string): string {
  if (launcher?.daytona) return "the Daytona sandbox";
  return launcher?.name.startsWith("ssh://") ? launcher.name.slice("ssh://".length) : hostname;
}

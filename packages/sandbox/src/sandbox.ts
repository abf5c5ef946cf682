import type { Environment } from "@fabro/protocol";

export interface Command {
  argv: readonly [string, ...string[]];
  cwd: string;
  env: Environment;
}

export interface CommandInSandbox extends Command {
  /** Added to `env` inside the sandbox only. They may point into the workspace, which bwrap itself must not trust. */
  envInside?: Environment;
  /** What the command needs to read besides the sandbox's own paths. */
  alsoReadable?: readonly string[];
  /** Kills the command when the worker exits. For one whose pid is not journaled, so that no relaunch could end it. */
  endsWithWorker?: boolean;
}

/** Where a run's programs run, and what they can reach. */
export interface Sandbox {
  /** False if programs have the worker's own access, in which case file tools run in the worker's process. */
  readonly isIsolated: boolean;
  readonly hasNetwork: boolean;
  /** What to spawn so that the command runs inside. It stays in the process group of what was spawned. */
  wrap(command: CommandInSandbox): Command;
  /** Maps a path inside the sandbox to the host's path, or undefined if it is not mounted. Follows no symlink. */
  pathOutside(path: string): string | undefined;
  /** Whether a host file, given by its real path, can be read at that same path inside the sandbox. */
  shows(realPath: string): boolean;
}

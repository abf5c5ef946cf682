import type { Environment } from "@fabro/protocol";

export interface Command {
  argv: readonly [string, ...string[]];
  cwd: string;
  env: Environment;
}

export interface CommandInSandbox extends Command {
  /** Added to `env` inside only. They may lead into the workspace, where what starts a sandbox must not look. */
  envInside?: Environment;
  /** What the command needs to read besides the sandbox's own paths. */
  alsoReadable?: readonly string[];
  /** For a command whose pid is in no journal, so that no relaunch could end it. */
  endsWithWorker?: boolean;
}

/** Where a run's programs run, and what they can reach. */
export interface Sandbox {
  /** False if its programs can do whatever the worker can, so that the worker may as well act for them. */
  readonly isIsolated: boolean;
  readonly hasNetwork: boolean;
  /** What to spawn so that the command runs inside. It stays in the process group of what was spawned. */
  wrap(command: CommandInSandbox): Command;
  /** Where a path inside lies outside, if it is there at all. It follows no link. */
  pathOutside(path: string): string | undefined;
  /** Whether a file outside, named with no link in its path, can be read inside by that same name. */
  shows(realPath: string): boolean;
}

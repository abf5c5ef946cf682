import type { Readable, Writable } from "node:stream";
import type { Environment, ProcessId } from "@fabro/protocol";

export type StreamName = "stdout" | "stderr";

export interface ShellPlace {
  cwd: string;
  env: Environment;
  /** Added to `env` inside the sandbox only. They may point into the workspace, which bwrap itself must not trust. */
  envInside?: Environment;
  /** What the command needs to read besides the sandbox's own paths. A container cannot add any. */
  alsoReadable?: readonly string[];
}

/** A shell that does nothing until it is released, so that it can be journaled before it has any effect. */
export interface HeldShell {
  /** Unique. Outside a container, the shell leads this process group. */
  id: ProcessId;
  /** Null unless the shell was started with stdin as "pipe". */
  stdin: Writable | null;
  stdout: Readable;
  stderr: Readable;
  /** The shell's own exit, which does not wait for what it left in the background. */
  exited: Promise<{ exitCode: number | null; signal: NodeJS.Signals | null }>;
  release(script: string): void;
  abandon(): void;
  /** Whether anything may be left in its process group. */
  isRunning(): boolean;
  /** SIGTERM for its group, then SIGKILL for whatever outlasts the grace. Resolves as soon as the group is empty. */
  end(graceMs: number): Promise<void>;
  kill(): Promise<void>;
}

/** Where a run's programs run, and what they can reach. */
export interface Sandbox {
  /** False if programs have the worker's own access, in which case file tools run in the worker's process. */
  readonly isIsolated: boolean;
  readonly hasNetwork: boolean;
  /** Whether its programs can reach a server that the worker runs on 127.0.0.1. */
  readonly sharesLoopback: boolean;
  startShell(place: ShellPlace, stdin: "ignore" | "pipe"): Promise<HeldShell>;
  /** Signals the processes whose marker starts with a prefix, unless they started before `since`. Counts them. */
  signalMarked(prefixes: readonly string[], signal: NodeJS.Signals, since?: number): Promise<number>;
  /** Maps a path inside the sandbox to the host's path, or undefined if it is not mounted. Follows no symlink. */
  pathOutside(path: string): string | undefined;
  /** Whether a host file, given by its real path, can be read at that same path inside the sandbox. */
  shows(realPath: string): boolean;
}

// Runs programs for a stage. `Sandbox` is the interface, and `LOCAL` and `Bubblewrap` implement it.
export { Bubblewrap } from "./bubblewrap.ts";
export {
  bubblewrapProblem,
  bwrapCommand,
  directoriesOnPath,
  readable,
  systemMounts,
  writable,
} from "./bwrap-command.ts";
export { LOCAL } from "./local.ts";
export { processEnvironment } from "./processes/environment.ts";
export type { HeldShell } from "./processes/held-shell.ts";
export { type ShellEnding, StageProcesses, type StreamName } from "./processes/stage-processes.ts";
export { endGroup, KILL_GRACE_MS } from "./processes/terminate.ts";
export { WatchedOutput } from "./processes/watched-output.ts";
export type { Sandbox } from "./sandbox.ts";

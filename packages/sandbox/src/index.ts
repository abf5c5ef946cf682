// Runs programs for a stage. `Sandbox` is the interface, and `LOCAL`, `Bubblewrap` and `Container` implement it.
export { Bubblewrap } from "./bubblewrap.ts";
export { bubblewrapProblem, bwrapCommand, directoriesOnPath, systemMounts } from "./bwrap-command.ts";
export { Container } from "./container/container.ts";
export { Engine, engineProblem } from "./container/engine.ts";
export { fetchImage } from "./container/image.ts";
export { ContainerInventory, containerNameOf, ownerOfContainer } from "./container/inventory.ts";
export { LOCAL } from "./local.ts";
export { readable, type SandboxPlan, writable } from "./mounts.ts";
export { containerEnvironment, processEnvironment } from "./processes/environment.ts";
export { type ShellEnding, StageProcesses } from "./processes/stage-processes.ts";
export { KILL_GRACE_MS } from "./processes/terminate.ts";
export { WatchedOutput } from "./processes/watched-output.ts";
export type { HeldShell, Sandbox, StreamName } from "./sandbox.ts";

import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import type { Environment } from "@fabro/protocol";
import { findNode, type Home } from "@fabro/system";

/** Starts a hidden command of fabro, which exits when its stdin ends, and so with the supervisor. Its stderr is the log. */
export type StartOwn = (command: "__run-tools" | "__slack", env?: Environment) => ChildProcess;

export function ownProcessStarter(home: Home, build: { directory: string }): StartOwn {
  return (command, env) => {
    const child = spawn(findNode() ?? process.execPath, [join(build.directory, "bin", "fabro.js"), command], {
      cwd: "/",
      env: { ...process.env, ...env, FABRO_HOME: home.root, FABRO_CONFIG: home.settings },
      stdio: ["pipe", "pipe", "inherit"],
    });
    // A failure to start is followed by `close`, as an exit is.
    for (const emitter of [child, child.stdin]) emitter?.on("error", () => {});
    return child;
  };
}

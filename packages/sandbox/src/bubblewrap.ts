import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "@fabro/protocol";
import { signalMarked } from "@fabro/system";
import { bwrapCommand, systemMounts } from "./bwrap-command.ts";
import { isShown, type Mount, pathOutside, readable, runMounts, type SandboxPlan, writable } from "./mounts.ts";
import { type Command, spawnHeldShell } from "./processes/held-shell.ts";
import type { HeldShell, Sandbox, ShellPlace } from "./sandbox.ts";
import { toolchainsOn } from "./toolchains.ts";

/** A bubblewrap sandbox around one workspace. */
export class Bubblewrap implements Sandbox {
  readonly isIsolated = true;
  readonly hasNetwork: boolean;
  readonly sharesLoopback: boolean;
  readonly signalMarked = signalMarked;
  readonly #env: Environment;
  readonly #mounts: Mount[];

  constructor(plan: SandboxPlan) {
    const { env, bounds, fabroHome, ownFiles, workspace } = plan;
    const home = join(env.HOME || "/nonexistent", ".");
    const own = (path: string, name: string): Mount => {
      const source = join(ownFiles, name);
      mkdirSync(source, { recursive: true, mode: 0o700 });
      return { path, source, access: "write" };
    };
    this.hasNetwork = bounds.network;
    this.sharesLoopback = bounds.network;
    this.#env = env;
    this.#mounts = [
      ...systemMounts(),
      own("/tmp", "tmp"),
      own(home, "home"),
      ...[...toolchainsOn(env, home, [workspace, fabroHome, ...bounds.writable]), ...bounds.readable].map(readable),
      ...bounds.writable.map(writable),
      ...runMounts(plan),
    ];
  }

  startShell(place: ShellPlace, stdin: "ignore" | "pipe"): Promise<HeldShell> {
    return spawnHeldShell((argv, env) => this.wrap(argv, { ...place, env }), place.env, stdin);
  }

  /**
   * What to spawn so that `argv` runs inside, in the process group of what was spawned. `endsWithWorker` is for a
   * command whose pid is not journaled, so that no relaunch could end it.
   */
  wrap(argv: Command["argv"], { cwd, env, envInside, alsoReadable = [] }: ShellPlace, endsWithWorker = false): Command {
    const mounts = [...this.#mounts, ...alsoReadable.map(readable)];
    const variables = Object.entries({ ...envInside, TMPDIR: "/tmp" }).flatMap((variable) => ["--setenv", ...variable]);
    const prefix = bwrapCommand(this.#env, mounts, { network: this.hasNetwork, cwd });
    return {
      argv: [...prefix, ...variables, ...(endsWithWorker ? ["--die-with-parent"] : []), ...argv],
      cwd: "/",
      env,
    };
  }

  pathOutside(path: string): string | undefined {
    return pathOutside(this.#mounts, path);
  }

  readonly shows = (realPath: string): boolean => isShown(this.#mounts, realPath);
}

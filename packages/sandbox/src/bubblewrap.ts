import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Environment, RunSettings } from "@fabro/protocol";
import { homesIn, isInside, realPathOf, usersSkillLibraries } from "@fabro/system";
import { bwrapCommand, type Mount, readable, systemMounts, writable } from "./bwrap-command.ts";
import type { Command, CommandInSandbox, Sandbox } from "./sandbox.ts";
import { toolchainsOn } from "./toolchains.ts";

interface SandboxPlan {
  env: Environment;
  bounds: NonNullable<RunSettings["sandbox"]>;
  fabroHome: string;
  /** Holds the home and the /tmp that the run sees. */
  ownFiles: string;
  /** Where the agent's long outputs are saved for it. */
  outputs: string;
  workspace: string;
  /** Paths that the run's git repository needs. Undefined for a plain directory, where creating `.git` is blocked. */
  repositoryPaths: { readable: readonly string[]; writable: readonly string[] } | undefined;
}

/** A bubblewrap sandbox around one workspace. */
export class Bubblewrap implements Sandbox {
  readonly isIsolated = true;
  readonly hasNetwork: boolean;
  readonly #env: Environment;
  readonly #mounts: Mount[];

  constructor({ env, bounds, fabroHome, ownFiles, outputs, workspace, repositoryPaths: beside }: SandboxPlan) {
    const home = join(env.HOME || "/nonexistent", ".");
    const own = (path: string, name: string): Mount => {
      const source = join(ownFiles, name);
      mkdirSync(source, { recursive: true, mode: 0o700 });
      return { path, source, access: "write" };
    };
    this.hasNetwork = bounds.network;
    this.#env = env;
    this.#mounts = [
      ...systemMounts(),
      own("/tmp", "tmp"),
      own(home, "home"),
      ...[...toolchainsOn(env, home, [workspace, fabroHome, ...bounds.writable]), ...bounds.readable].map(readable),
      ...[...bounds.writable, ...(beside?.writable ?? []), workspace].map(writable),
      ...[outputs, ...usersSkillLibraries(homesIn(env))].map(readable),
      ...[...(beside?.readable ?? []), join(fabroHome, "skills"), join(fabroHome, "agent-env.sh")].map(readable),
      ...[...new Set([fabroHome, realpathSync(fabroHome), ...(beside ? [] : [join(workspace, ".git")])])].map(
        (path): Mount => ({ path, access: "none" }),
      ),
    ];
  }

  wrap({ argv, cwd, env, envInside, alsoReadable = [], endsWithWorker }: CommandInSandbox): Command {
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
    const around = this.#mounts.filter((mount) => isInside(path, mount.path));
    const mount = around.toSorted((a, b) => a.path.length - b.path.length).at(-1);
    return mount && mount.access !== "none"
      ? join(mount.source ?? mount.path, path.slice(mount.path.length))
      : undefined;
  }

  readonly shows = (realPath: string): boolean =>
    this.#mounts.some(({ path }) => {
      const real = realPathOf(path);
      const inside = isInside(realPath, real) ? path + realPath.slice(real.length) : undefined;
      return inside !== undefined && this.pathOutside(inside) === inside;
    });
}

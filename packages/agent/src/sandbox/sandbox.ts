import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { bwrapCommand, isInside, type Mount, readable, systemMounts, writable } from "@fabro/protocol/node/bubblewrap";
import type { Environment } from "@fabro/protocol/secrets";
import type { RunSettings } from "@fabro/protocol/spec";
import { toolchainsOn } from "./toolchains.ts";

export interface SandboxPlan {
  env: Environment;
  bounds: NonNullable<RunSettings["sandbox"]>;
  fabroHome: string;
  /** Holds the home and the /tmp that the run sees. */
  ownFiles: string;
  workspace: string;
  /** What a run's own repository needs. A plain directory has none, and must not become a repository that git would obey. */
  besideWorkspace: { readable: readonly string[]; writable: readonly string[] } | undefined;
}

/** The bounds of one workspace. */
export class Sandbox {
  readonly hasNetwork: boolean;
  readonly #env: Environment;
  readonly #mounts: Mount[];

  constructor({ env, bounds, fabroHome, ownFiles, workspace, besideWorkspace: beside }: SandboxPlan) {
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
      ...[...(beside?.readable ?? []), join(fabroHome, "skills"), join(fabroHome, "agent-env.sh")].map(readable),
      ...[...new Set([fabroHome, realpathSync(fabroHome), ...(beside ? [] : [join(workspace, ".git")])])].map(
        (path): Mount => ({ path, access: "none" }),
      ),
    ];
  }

  /** The words that go before a command. */
  command(cwd: string, alsoReadable: readonly string[] = []): [string, ...string[]] {
    const mounts = [...this.#mounts, ...alsoReadable.map(readable)];
    return [...bwrapCommand(this.#env, mounts, { network: this.hasNetwork, cwd }), "--setenv", "TMPDIR", "/tmp"];
  }

  /** Where a path inside lies outside, if it is there at all. It follows no link. */
  pathOutside(path: string): string | undefined {
    const around = this.#mounts.filter((mount) => isInside(path, mount.path));
    const mount = around.toSorted((a, b) => a.path.length - b.path.length).at(-1);
    return mount && mount.access !== "none"
      ? join(mount.source ?? mount.path, path.slice(mount.path.length))
      : undefined;
  }

  /** Whether a file outside, named with no link in its path, can be read inside by that same name. */
  readonly shows = (realPath: string): boolean =>
    this.#mounts.some(({ path }) => {
      const real = realPathOr(path);
      const inside = isInside(realPath, real) ? path + realPath.slice(real.length) : undefined;
      return inside !== undefined && this.pathOutside(inside) === inside;
    });
}

function realPathOr(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

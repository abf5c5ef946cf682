import { join } from "node:path";
import type { Environment, RunSettings } from "@fabro/protocol";
import { homesIn, isInside, realPathOf, usersSkillLibraries } from "@fabro/system";

/** What is seen at `path`: `source` if it has one, else the same path outside. */
export interface Mount {
  path: string;
  access: "read" | "write" | "none";
  source?: string;
}

/** What a sandbox around one workspace is made from. */
export interface SandboxPlan {
  env: Environment;
  bounds: NonNullable<RunSettings["sandbox"]>;
  fabroHome: string;
  /** Holds the sandbox's own directories, such as the home that the run sees. */
  ownFiles: string;
  /** Where the agent's long outputs are saved for it. */
  outputs: string;
  workspace: string;
  /** Paths that the run's git repository needs. Undefined for a plain directory, where creating `.git` is blocked. */
  repositoryPaths: { readable: readonly string[]; writable: readonly string[] } | undefined;
}

export const readable = (path: string): Mount => ({ path, access: "read" });
export const writable = (path: string): Mount => ({ path, access: "write" });

/** Of two mounts the deeper wins, and at the same path the later. */
export function pathOutside(mounts: readonly Mount[], path: string): string | undefined {
  const around = mounts.filter((mount) => isInside(path, mount.path));
  const mount = around.toSorted((a, b) => a.path.length - b.path.length).at(-1);
  return mount && mount.access !== "none" ? join(mount.source ?? mount.path, path.slice(mount.path.length)) : undefined;
}

export function isShown(mounts: readonly Mount[], realPath: string): boolean {
  return mounts.some(({ path }) => {
    const real = realPathOf(path);
    const inside = isInside(realPath, real) ? path + realPath.slice(real.length) : undefined;
    return inside !== undefined && pathOutside(mounts, inside) === inside;
  });
}

/** What every kind of sandbox shows and hides, besides the system and a home. */
export function runMounts({ env, fabroHome, outputs, workspace, repositoryPaths: beside }: SandboxPlan): Mount[] {
  const hidden = new Set([fabroHome, realPathOf(fabroHome), ...(beside ? [] : [join(workspace, ".git")])]);
  return [
    ...[...(beside?.writable ?? []), workspace].map(writable),
    ...[outputs, ...usersSkillLibraries(homesIn(env))].map(readable),
    ...[...(beside?.readable ?? []), join(fabroHome, "skills"), join(fabroHome, "agent-env.sh")].map(readable),
    ...[...hidden].map((path): Mount => ({ path, access: "none" })),
  ];
}

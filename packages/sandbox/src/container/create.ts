// What a container is made with: its mounts, its user and its first process.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { ContainerSettings } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import { systemMounts } from "../bwrap-command.ts";
import { type Mount, runMounts, type SandboxPlan } from "../mounts.ts";
import type { Engine } from "./engine.ts";
import { homeLabel } from "./inventory.ts";
import { type Limits, limitFlags } from "./limits.ts";
import { nodeRuntime } from "./node-runtime.ts";
import { addToPasswd, takeVolume } from "./non-root.ts";

/** Not at the user's own path, where it could cover the image's /root. */
export const CONTAINER_HOME = "/fabro/home";
export const HELPERS = "/fabro/helpers";

export const helpersOf = ({ ownFiles }: SandboxPlan): string => join(ownFiles, "helpers");

/**
 * The container lives while its stdin is open, so it stops with the worker, however that ends. The shell waits for a
 * child because it then also collects orphans. The file tells whether the engine sees this machine's disk.
 */
const KEEP_ALIVE = `[ -e ${HELPERS}/here ] && echo ready || echo elsewhere; (read -r _); :`;

export function mountsOf(plan: SandboxPlan): Mount[] {
  // The interpreter of a copied Python environment must not cover part of the image.
  const isOfSystem = ({ path, access }: Mount): boolean =>
    access === "read" &&
    !isInside(path, plan.fabroHome) &&
    systemMounts().some((system) => isInside(path, system.path));
  return [
    { path: CONTAINER_HOME, source: join(plan.ownFiles, "home"), access: "write" },
    { path: HELPERS, source: helpersOf(plan), access: "read" },
    ...runMounts(plan).filter((mount) => !isOfSystem(mount)),
  ];
}

/** The value is one line of CSV. */
function mountFlag(fields: readonly string[]): string {
  return `--mount=${fields.map((field) => (/[",\n]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field)).join(",")}`;
}

function mountFlags(plan: SandboxPlan, all: readonly Mount[]): string[] {
  const empty = join(plan.ownFiles, "empty");
  for (const path of [empty, join(plan.ownFiles, "home"), plan.outputs])
    mkdirSync(path, { recursive: true, mode: 0o700 });
  // The engine would make it as root.
  if (!plan.repositoryPaths) mkdirSync(join(plan.workspace, ".git"), { recursive: true });
  const mounts = all.flatMap(({ path, access, source = path }) => {
    if (access === "none") return isInside(path, plan.workspace) ? { path, access, source: empty } : [];
    return existsSync(source) ? { path, access, source } : [];
  });
  return [...new Map(mounts.map((mount) => [mount.path, mount])).values()].map(({ path, access, source }) =>
    mountFlag(["type=bind", `source=${source}`, `target=${path}`, ...(access === "write" ? [] : ["readonly"])]),
  );
}

export interface Creation {
  name: string;
  image: string;
  limits: Limits;
}

export async function createContainer(
  engine: Engine,
  plan: SandboxPlan,
  { network_mode, volumes, labels, env = {} }: ContainerSettings,
  { name, image, limits }: Creation,
): Promise<void> {
  const [isRootless, node] = await Promise.all([engine.isRootless(), nodeRuntime()]);
  // Either way, the files that it makes belong to the user.
  const [uid = 0, gid = 0] = isRootless ? [] : [process.getuid?.(), process.getgid?.()];
  const flags = [
    ...[`--name=${name}`, "--interactive", "--pull=never", "--no-healthcheck", "--entrypoint=sh"],
    ...[...Object.entries(labels).map((pair) => pair.join("=")), homeLabel(plan.fabroHome)].map(
      (label) => `--label=${label}`,
    ),
    `--user=${uid}:${gid}`,
    // Under SELinux the alternative is to relabel the mounts, some of which are the user's own files.
    ...["--security-opt=no-new-privileges", "--security-opt=label=disable"],
    // Each engine's own default is its bridge, which podman without root has under another name.
    ...(network_mode === "bridge" ? [] : [`--network=${network_mode}`]),
    ...engine.noProxyFlags,
    ...Object.entries(env).map((pair) => `--env=${pair.join("=")}`),
    ...limitFlags(limits),
    ...mountFlags(plan, [...mountsOf(plan), ...node.mounts]),
    ...volumes.map(({ id, mount_path }) => mountFlag(["type=volume", `source=${id}`, `target=${mount_path}`])),
  ];
  await engine.call(["create", ...flags, image, "-c", KEEP_ALIVE], "Cannot create the container");
  if (uid === 0) return;
  const user = { uid, gid, home: CONTAINER_HOME };
  await addToPasswd(engine, name, user);
  for (const { id } of volumes) await takeVolume(engine, image, id, user);
}

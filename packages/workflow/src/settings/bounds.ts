import { isDeepStrictEqual } from "node:util";
import type { ContainerSettings, Environment, RunSettings } from "@fabro/protocol";
import { Permissions } from "@fabro/protocol/spec";
import { isInside, realPathOf } from "@fabro/system";
import type { ContainerField, Volumes } from "./container-keys.ts";
import type { Settings } from "./resolve.ts";

/** Says which value applies, for a key on which the user's and the repository's settings differ. */
export interface BoundNotice {
  key: string;
  message: string;
}

export interface Bounds {
  settings: Pick<
    RunSettings,
    "permissions" | "max_cost_usd" | "max_total_tokens" | "dry_run" | "exclude_globs" | "fabro_tools"
  >;
  provider: string;
  bubblewrap: NonNullable<RunSettings["sandbox"]>;
  container: Pick<ContainerSettings, "network_mode" | "memory_bytes" | "cpus" | "volumes">;
  notices: BoundNotice[];
}

/** Whether the user's settings limit these paths. Choosing a sandbox and listing no paths allows none. */
export function limitsPaths(users: Settings, key: string): boolean {
  return users.sandboxProvider() !== "local" || users.get(key) !== undefined;
}

/** For each key, the stricter of the user's value and the repository's. */
export function stricterBounds(users: Settings, merged: Settings, env: Environment): Bounds {
  const notices: BoundNotice[] = [];

  function stricter<Value>(
    key: string,
    own: Value | undefined,
    asked: Value,
    isWithin: (asked: Value, own: Value) => boolean,
  ): Value {
    if (own === undefined || isDeepStrictEqual(own, asked)) return asked;
    const [yours, theirs] = [own, asked].map((value) => JSON.stringify(value));
    const isTighter = isWithin(asked, own);
    const message = isTighter
      ? `${key} is ${theirs}: the repository's value is stricter than your ${yours}.`
      : `${key} stays ${yours}, as in your settings: the repository cannot loosen it to ${theirs}.`;
    notices.push({ key, message });
    return isTighter ? asked : own;
  }

  function setting<Value>(key: string, isWithin: (asked: Value, own: Value) => boolean): Value | undefined {
    const asked = merged.get<Value>(key);
    return asked === undefined ? undefined : stricter(key, users.get<Value>(key), asked, isWithin);
  }

  const [own, asked] = [users.bounds(env), merged.bounds(env)];
  function paths(name: "readable" | "writable", allowed: readonly string[]): string[] {
    const key = `run.sandbox.bubblewrap.${name}`;
    const isAllowed = (path: string): boolean => allowed.some((root) => isInside(realPathOf(path), realPathOf(root)));
    return stricter(key, limitsPaths(users, key) ? own[name] : undefined, asked[name], (list) => list.every(isAllowed));
  }

  const rank = (level: Permissions): number => Permissions.options.indexOf(level);
  const isLower = (asked: number, own: number): boolean => asked < own;
  const excluded = [users, merged].flatMap((settings) => settings.get<string[]>("run.checkpoint.exclude_globs") ?? []);
  const ownProvider = users.sandboxProvider();
  const [ownContainer, askedContainer] = [users.container(), merged.container()];
  /** `ifChosen` is the user's value if their settings choose a sandbox and say no more. */
  function ofContainer<Value>(
    field: ContainerField,
    isWithin: (asked: Value, own: Value) => boolean,
    ifChosen?: Value,
  ): Value | undefined {
    const own = ownContainer.get<Value>(field) ?? (ownProvider === "local" ? undefined : ifChosen);
    const asked = askedContainer.get<Value>(field);
    return asked === undefined ? own : stricter(askedContainer.keyOf(field) ?? field, own, asked, isWithin);
  }
  const isLowerLimit = (asked: number, own: number): boolean => asked > 0 && (own === 0 || asked < own);
  const isAmong = (asked: Volumes, own: Volumes): boolean =>
    asked.every(({ id }) => own.some((each) => each.id === id));
  const isLessNetwork = (asked: string, own: string): boolean =>
    asked === "none" || (asked === "bridge" && own === "host");
  const network_mode = ofContainer<string>("network_mode", isLessNetwork, "bridge") ?? "bridge";
  return {
    container: {
      network_mode,
      memory_bytes: ofContainer("memory_bytes", isLowerLimit),
      cpus: ofContainer("cpus", isLowerLimit),
      volumes: ofContainer<Volumes>("volumes", isAmong, []) ?? [],
    },
    settings: {
      permissions: setting<Permissions>("run.agent.permissions", (asked, own) => rank(asked) < rank(own)),
      max_cost_usd: setting("run.limits.max_cost", isLower),
      max_total_tokens: setting("run.limits.max_total_tokens", isLower),
      dry_run: setting<string>("run.execution.mode", (mode) => mode === "dry_run") === "dry_run",
      fabro_tools: setting<boolean>("run.agent.fabro_tools", (isOn) => !isOn),
      exclude_globs: excluded.length > 0 ? [...new Set(excluded)] : undefined,
    },
    provider: stricter(
      "run.sandbox.provider",
      ownProvider === "local" ? undefined : ownProvider,
      merged.sandboxProvider(),
      () => false,
    ),
    bubblewrap: {
      readable: paths("readable", [...own.readable, ...own.writable]),
      writable: paths("writable", own.writable),
      network: (setting<boolean>("run.sandbox.bubblewrap.network", (isOn) => !isOn) ?? true) && network_mode !== "none",
    },
    notices,
  };
}

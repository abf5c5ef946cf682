// The settings of a Daytona sandbox, from `[run.sandbox.daytona]` or else from the run's environment.
import type { DaytonaSettings } from "@fabro/protocol";
import type { Diagnostics } from "../diagnostics.ts";
import { dockerfileOf } from "./container.ts";
import type { Volumes } from "./container-keys.ts";
import type { Settings } from "./resolve.ts";

export interface DaytonaChoice {
  settings: DaytonaSettings;
  /** Why no sandbox can be made from them. */
  problem?: string;
}

const KEY = "run.sandbox.daytona";

/** Whichever way the size was written, "8GB" and "8GiB" both mean Daytona's 8. */
function gigabytes(bytes: number | undefined): number | undefined {
  return bytes ? Math.ceil(bytes % 2 ** 30 === 0 ? bytes / 2 ** 30 : bytes / 1e9) : undefined;
}

/** `allowList` is empty if the network is blocked. */
function limitsIn(settings: Settings): { cpu?: number; memory?: number; disk?: number; allowList?: string[] } {
  const environment = settings.environment();
  const mode = environment.get<string>("network_mode");
  const allowed = environment.get<string[]>("allow");
  const ofEnvironment =
    mode === "none" ? [] : mode === "cidr_allow_list" || allowed?.length ? (allowed ?? []) : undefined;
  const network = settings.get<string | { allow_list: string[] }>(`${KEY}.network`);
  return {
    cpu: settings.get<number>(`${KEY}.snapshot.cpu`) ?? (environment.get<number>("cpus") || undefined),
    memory: gigabytes(settings.get<number>(`${KEY}.snapshot.memory`) ?? environment.get("memory_bytes")),
    disk: gigabytes(settings.get<number>(`${KEY}.snapshot.disk`) ?? environment.get("disk")),
    allowList: network === "block" ? [] : typeof network === "object" ? network.allow_list : ofEnvironment,
  };
}

/** A repository can lower the user's limits, and cannot raise them. */
export function daytonaIn(users: Settings, merged: Settings, diagnostics: Diagnostics): DaytonaChoice {
  const [own, asked, environment] = [limitsIn(users), limitsIn(merged), merged.environment()];
  const lower = (name: "cpu" | "memory" | "disk"): number | undefined =>
    (asked[name] && Math.min(asked[name], own[name] ?? asked[name])) || own[name];
  const allow_list = asked.allowList?.filter((range) => own.allowList?.includes(range) ?? true) ?? own.allowList;
  const snapshot = merged.get(`${KEY}.snapshot.name`);
  const image = environment.get<string>("image");
  // With a name, Daytona may have the snapshot already.
  const written = dockerfileOf(
    merged.entryOf(`${KEY}.snapshot.dockerfile`) ?? environment.entryOf("dockerfile"),
    diagnostics,
    snapshot ? "warn" : "error",
  );
  const autoStopMs = environment.get<number>("auto_stop");
  const settings = {
    snapshot,
    dockerfile: written ?? (image && `FROM ${image}`),
    cpu: lower("cpu"),
    memory_gb: lower("memory"),
    disk_gb: lower("disk"),
    auto_stop_minutes:
      merged.get<number>(`${KEY}.auto_stop_interval`) ?? (autoStopMs && Math.ceil(autoStopMs / 60_000)),
    allow_list,
    labels: { ...environment.get<object>("labels"), ...merged.get<object>(`${KEY}.labels`) },
    volumes: environment.get<Volumes>("volumes"),
    preserve: environment.get<boolean>("preserve"),
  };
  const problems = [
    allow_list?.length === 0 &&
      "The agent runs inside a Daytona sandbox, so with the network blocked it cannot reach its model. Allow the model's addresses.",
    !snapshot &&
      !settings.dockerfile &&
      (settings.cpu || settings.memory_gb || settings.disk_gb) &&
      "Daytona's default snapshot has fixed resources. Name an image, a Dockerfile or a snapshot, or take them out of the settings.",
    environment.get("devcontainer") === true &&
      "A devcontainer is built on this machine, so it does not work with Daytona.",
  ];
  return { settings, problem: problems.find((problem) => typeof problem === "string") };
}

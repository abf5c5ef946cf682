import { existsSync } from "node:fs";
import { DEFAULT_MAX_CONCURRENT_RUNS, type LauncherSettings } from "@fabro/protocol";
import { Diagnostics } from "../diagnostics.ts";
import { readSource } from "../source.ts";
import { type Layer, readLayer } from "./layer.ts";

/** Launchers come only from the user's own settings, never from a repository's. */
export function launchersIn(user: Layer | undefined): LauncherSettings[] {
  const entries = [...(user?.entries.values() ?? [])].filter(({ path }) => path[0] === "launchers");
  const settingOf = (name: string, key: string): unknown =>
    entries.find(({ path }) => path[1] === name && path[2] === key)?.value;
  return entries
    .filter(({ path }) => path[2] === "command")
    .map(({ path: [, name = ""], value }) => ({
      name,
      command: value as string[],
      max_runs: Number(settingOf(name, "max_runs") ?? DEFAULT_MAX_CONCURRENT_RUNS),
      ...(settingOf(name, "shared_disk") === false && { shared_disk: false }),
    }));
}

export function launchersAt(settingsPath: string): LauncherSettings[] {
  return existsSync(settingsPath) ? launchersIn(readLayer(readSource(settingsPath), new Diagnostics())) : [];
}

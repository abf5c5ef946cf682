// Keys that only the user's own settings can set, never a repository's.
import { existsSync } from "node:fs";
import { Diagnostics } from "../diagnostics.ts";
import { readSource } from "../source.ts";
import { readLayer } from "./layer.ts";

function valueAt<Value>(settingsPath: string, key: string): Value | undefined {
  const layer = existsSync(settingsPath) ? readLayer(readSource(settingsPath), new Diagnostics()) : undefined;
  return layer?.entries.get(key)?.value as Value | undefined;
}

/** Whose review comments may steer a run unattended. */
export function reviewersAt(settingsPath: string): string[] {
  return valueAt(settingsPath, "github.reviewers") ?? [];
}

/** The address of the proxy in front of the web app. */
export function webUrlAt(settingsPath: string): string | undefined {
  return valueAt(settingsPath, "server.web.url");
}

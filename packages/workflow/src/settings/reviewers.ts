import { existsSync } from "node:fs";
import { Diagnostics } from "../diagnostics.ts";
import { readSource } from "../source.ts";
import { readLayer } from "./layer.ts";

/** Whose review comments may steer a run unattended. Only the user's own settings can say, never a repository's. */
export function reviewersAt(settingsPath: string): string[] {
  const layer = existsSync(settingsPath) ? readLayer(readSource(settingsPath), new Diagnostics()) : undefined;
  return (layer?.entries.get("github.reviewers")?.value as string[] | undefined) ?? [];
}

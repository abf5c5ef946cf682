import { existsSync } from "node:fs";
import { FabroError, type SlackSettings } from "@fabro/protocol";
import { Diagnostics, formatDiagnostic } from "../diagnostics.ts";
import { readSource } from "../source.ts";
import { type Layer, readLayer } from "./layer.ts";

const TABLE = "server.integrations.slack.";

/** Undefined while Slack is off. Only the user's own settings can turn it on. */
export function slackIn(user: Layer | undefined): SlackSettings | undefined {
  const get = <Value>(key: string): Value | undefined => user?.entries.get(TABLE + key)?.value as Value | undefined;
  if (get("enabled") === false || ![...(user?.entries.keys() ?? [])].some((key) => key.startsWith(TABLE)))
    return undefined;
  return {
    default_channel: get<string>("default_channel")?.trim() || undefined,
    allowed_users: get("allowed_users") ?? [],
  };
}

/** Throws if the file is not valid, since a file that is half edited must not be taken to allow nobody. */
export function slackAt(settingsPath: string): SlackSettings | undefined {
  const diagnostics = new Diagnostics();
  const layer = existsSync(settingsPath) ? readLayer(readSource(settingsPath), diagnostics) : undefined;
  const error = diagnostics.list().find(({ severity }) => severity === "error");
  if (error) throw new FabroError("invalid_workflow", formatDiagnostic(error));
  return slackIn(layer);
}

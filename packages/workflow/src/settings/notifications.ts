import {
  didYouMean,
  ENV_REFERENCE,
  type Environment,
  fillFrom,
  type NotificationTarget,
  type SlackSettings,
} from "@fabro/protocol";
import { EVENT_NAMES } from "@fabro/protocol/events";
import type { Diagnostics } from "../diagnostics.ts";
import type { Entry, Layer } from "./layer.ts";
import type { SecretReferences } from "./secret-references.ts";

/** The enabled and complete `[run.notifications.NAME]` tables. `layers` go from lowest to highest priority. */
export function notificationsIn(
  layers: readonly Layer[],
  { env, slack }: { env: Environment; slack: SlackSettings | undefined },
  references: SecretReferences,
  diagnostics: Diagnostics,
): { targets: NotificationTarget[]; slackChannel: string | undefined } {
  const tables = new Map<string, { at: Entry["at"]; values: Record<string, unknown> }>();
  for (const { path, value, at } of layers.flatMap(({ entries }) => [...entries.values()])) {
    const [root, section, name = "", key = ""] = path;
    if (root !== "run" || section !== "notifications") continue;
    const values = tables.get(name)?.values ?? {};
    const weaker = values[key] as string[] | undefined;
    // "..." expands to the lower layer's list. In the lowest layer it stays, and means the default events.
    values[key] =
      key === "events" ? (value as string[]).flatMap((event) => (event === "..." ? (weaker ?? event) : event)) : value;
    tables.set(name, { at, values });
  }

  let slackChannel = slack?.default_channel;
  const targets = [...tables].flatMap(([name, { at, values }]): NotificationTarget[] => {
    const {
      enabled = true,
      provider,
      command,
      events,
    } = values as { enabled?: boolean; provider?: string; command?: string | string[]; events?: string[] };
    const written = String(values.url ?? "");
    const url = fillFrom(env, written);
    // Without a URL, a table for Slack is about the run's thread.
    const isOfThread = values.url === undefined && (provider === "slack" || values.slack !== undefined);
    if (isOfThread && slack) slackChannel = enabled ? String(values.slack ?? "").trim() || slackChannel : undefined;
    if (!enabled || (isOfThread && slackChannel)) return [];
    for (const event of events?.filter((event) => event !== "..." && !EVENT_NAMES.includes(event)) ?? [])
      diagnostics.warn("notification_event", at, `There is no event "${event}".`, didYouMean(event, EVENT_NAMES));
    if (provider === "command" && command)
      return [{ name, provider, events, command: typeof command === "string" ? ["sh", "-c", command] : command }];
    if ((provider === "webhook" || provider === "slack") && /^https?:\/\/[^{]+$/.test(url) && URL.canParse(url)) {
      for (const secret of new Set([url, ...(written.match(ENV_REFERENCE) ?? []).map((token) => fillFrom(env, token))]))
        references.keep(secret);
      return [{ name, provider, events, url }];
    }
    const fix = isOfThread
      ? "Give it the url of a webhook, or a channel and set up Slack with: fabro slack init"
      : 'Give it provider = "webhook" or "slack" and an http(s) url whose variables are set, or provider = "command" and a command.';
    diagnostics.warn("notification_incomplete", at, `The notification "${name}" will send nothing.`, fix);
    return [];
  });
  return { targets, slackChannel };
}

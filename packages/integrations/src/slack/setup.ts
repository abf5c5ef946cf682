import { type Environment, excerpt, messageOf } from "@fabro/protocol";
import { createFetch } from "@fabro/system";

const TIMEOUT_MS = 10_000;
const BOT_SCOPES = ["chat:write", "channels:history", "groups:history", "reactions:write", "files:read", "users:read"];

export const SLACK_MANIFEST = {
  display_information: { name: "fabro", description: "Steer coding agents, and answer their questions" },
  features: { bot_user: { display_name: "fabro", always_online: false } },
  oauth_config: { scopes: { bot: BOT_SCOPES } },
  settings: {
    event_subscriptions: { bot_events: ["message.channels", "message.groups"] },
    interactivity: { is_enabled: true },
    socket_mode_enabled: true,
  },
};

/** What the process that talks to Slack last found. */
export interface SlackStatus {
  pid: number;
  isConnected: boolean;
  connectionProblem?: string;
  postingProblem?: string;
}

export const apiUrlIn = (env: Environment): string =>
  `${(env.SLACK_BASE_URL || "https://slack.com/api").replace(/\/+$/, "")}/`;

/** Throws, with the variable's name, if Slack refuses its token. */
async function callWith(
  variable: string,
  method: string,
  env: Environment,
): Promise<{ body: Record<string, string>; scopes: string | null }> {
  try {
    const response = await createFetch(env)(apiUrlIn(env) + method, {
      method: "POST",
      headers: { authorization: `Bearer ${env[variable]}`, "content-type": "application/x-www-form-urlencoded" },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const body = (await response.json()) as Record<string, string>;
    if (!body.ok) throw new Error(body.error);
    return { body, scopes: response.headers.get("x-oauth-scopes") };
  } catch (error) {
    throw new Error(`Slack did not accept ${variable}: ${excerpt(messageOf(error), 200)}.`);
  }
}

export async function checkSlackTokens(
  env: Environment,
): Promise<{ bot: string; team: string; missingScopes: string[] }> {
  if (env.FABRO_SLACK_BOT_TOKEN?.startsWith("xapp-"))
    throw new Error("FABRO_SLACK_BOT_TOKEN holds the app's token. The bot's begins with xoxb-.");
  const { body, scopes } = await callWith("FABRO_SLACK_BOT_TOKEN", "auth.test", env);
  await callWith("FABRO_SLACK_APP_TOKEN", "apps.connections.open", env);
  const missingScopes = BOT_SCOPES.filter((scope) => scopes !== null && !scopes.split(/\s*,\s*/).includes(scope));
  return { bot: body.user ?? "", team: body.team ?? "", missingScopes };
}

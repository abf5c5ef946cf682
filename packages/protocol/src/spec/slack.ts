import type { Environment } from "../secrets/environment.ts";

/** `[server.integrations.slack]` in the user's own settings. */
export interface SlackSettings {
  default_channel?: string;
  allowed_users: string[];
}

const TO_REACH_SLACK =
  /^(?:FABRO_SLACK_(?:BOT|APP)_TOKEN|SLACK_BASE_URL|(?:https?|all|no)_proxy|NODE_EXTRA_CA_CERTS)$/i;

/** The variables that reach Slack. Undefined unless both tokens are among them. */
export function slackEnvironmentIn(env: Environment): Environment | undefined {
  if (!env.FABRO_SLACK_BOT_TOKEN?.trim() || !env.FABRO_SLACK_APP_TOKEN?.trim()) return undefined;
  const wanted = Object.entries(env).filter(([name]) => TO_REACH_SLACK.test(name));
  return Object.fromEntries(wanted.map(([name, value]) => [name, value.trim()]).sort());
}

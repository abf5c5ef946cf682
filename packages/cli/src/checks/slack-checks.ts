import { checkSlackTokens, type SlackStatus } from "@fabro/integrations";
import { type Environment, messageOf, type SlackSettings, slackEnvironmentIn } from "@fabro/protocol";
import { type Home, identify, readJson } from "@fabro/system";
import { slackAt } from "@fabro/workflow";
import type { Check } from "../views/report.ts";

const INIT = "Export FABRO_SLACK_BOT_TOKEN and FABRO_SLACK_APP_TOKEN, and run: fabro slack init";

export async function slackTokenCheck(env: Environment): Promise<Check> {
  const name = "Slack tokens";
  try {
    const { bot, team, missingScopes } = await checkSlackTokens(env);
    const summary = `they work, as @${bot} in ${team}`;
    if (missingScopes.length === 0) return { name, status: "pass", summary };
    return {
      name,
      status: "warning",
      summary,
      remediation: `Add the bot scopes ${missingScopes.join(", ")}, and install the app again.`,
    };
  } catch (error) {
    return { name, status: "error", summary: messageOf(error), remediation: INIT };
  }
}

export function slackSettingsCheck(home: Home, settings: SlackSettings | undefined): Check {
  const name = "Slack settings";
  const example = `Add this to ${home.settings}, with a member id from Slack's "Copy member ID":\n    [server.integrations.slack]\n    default_channel = "#agents"\n    allowed_users = ["U012AB3CD"]`;
  if (!settings) return { name, status: "warning", summary: "Slack is off", remediation: example };
  const { default_channel, allowed_users } = settings;
  const where = default_channel
    ? `runs are announced in ${default_channel}`
    : "only runs that name a channel are announced";
  if (allowed_users.length === 0)
    return { name, status: "warning", summary: `${where}, and nobody can steer or answer`, remediation: example };
  return { name, status: "pass", summary: `${where}, and ${allowed_users.join(", ")} can steer` };
}

function connectionCheck(home: Home): Check {
  const name = "Slack connection";
  const { pid = -1, isConnected, connectionProblem, postingProblem } = readJson<SlackStatus>(home.slack.status) ?? {};
  if (!identify(pid))
    return {
      name,
      status: "warning",
      summary: "not started yet",
      remediation: "The next run starts it, and so does: fabro slack init",
    };
  if (connectionProblem) return { name, status: "error", summary: `down: ${connectionProblem}. fabro keeps trying.` };
  if (postingProblem)
    return {
      name,
      status: "error",
      summary: postingProblem,
      remediation: "Check the channel's name, and invite the bot to it. fabro keeps trying.",
    };
  return { name, status: "pass", summary: isConnected ? "open" : "opening" };
}

/** None while Slack is off. */
export async function slackChecks(home: Home, env: Environment): Promise<Check[]> {
  const settings = slackAt(home.settings);
  if (!settings) return [];
  const tokens = readJson<Environment>(home.slack.env) ?? slackEnvironmentIn(env);
  const missing: Check = { name: "Slack tokens", status: "error", summary: "there are none", remediation: INIT };
  return [
    slackSettingsCheck(home, settings),
    ...(tokens ? [await slackTokenCheck(tokens), connectionCheck(home)] : [missing]),
  ];
}

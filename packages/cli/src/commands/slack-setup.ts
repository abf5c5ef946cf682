import { SLACK_MANIFEST } from "@fabro/integrations";
import { type Environment, FabroError, slackEnvironmentIn } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { slackAt } from "@fabro/workflow";
import { slackSettingsCheck, slackTokenCheck } from "../checks/slack-checks.ts";
import { connect, refuseNamedServer } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { requireCurrentSupervisor } from "../submit/submission.ts";
import { describeChecks } from "../views/report.ts";

const STEPS = `1. At https://api.slack.com/apps, choose Create New App, From a manifest, and paste the manifest above.
2. Under Basic Information, make an app-level token with the scope connections:write. Export it as FABRO_SLACK_APP_TOKEN.
3. Install the app in your workspace, and export its bot token as FABRO_SLACK_BOT_TOKEN.
4. Invite the bot to your channel, and run this command again.`;

export async function init(options: GlobalOptions): Promise<number> {
  refuseNamedServer("slack init");
  const home = locateHome(process.env);
  const env = slackEnvironmentIn(process.env as Environment);
  const ofSettings = slackSettingsCheck(home, slackAt(home.settings));
  const checks = env ? [await slackTokenCheck(env), ofSettings] : [];
  printEither(options, { manifest: SLACK_MANIFEST, checks }, JSON.stringify(SLACK_MANIFEST, null, 2));
  if (!options.json) printProgress(`\n${env ? describeChecks(checks) : STEPS}`);
  const unset = ["FABRO_SLACK_BOT_TOKEN", "FABRO_SLACK_APP_TOKEN"].filter((name) => !process.env[name]?.trim());
  if (unset.length === 1) throw new FabroError("usage", `${unset[0]} is not set.`);
  if (checks.some(({ status }) => status === "error")) return EXIT.failure;
  if (!env) return EXIT.ok;
  const client = connect();
  await requireCurrentSupervisor(client);
  await client.request("connectSlack", [], { body: { env } });
  if (!options.json) printProgress(`The tokens are kept in ${home.slack.env}, so you need not export them again.`);
  return EXIT.ok;
}

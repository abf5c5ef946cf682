// `fabro __slack`: the process that the supervisor starts to talk to Slack.
import { setTimeout as delay } from "node:timers/promises";
import { Client } from "@fabro/client";
import { runSlack } from "@fabro/integrations/slack";
import type { Environment } from "@fabro/protocol";
import { locateHome, lockHome, readJson } from "@fabro/system";
import { slackAt } from "@fabro/workflow";
import { directTransport } from "../connection/connect.ts";
import { printProgress } from "../output.ts";

const LOCK_POLL_MS = 20;

export async function serveSlack(): Promise<void> {
  process.stdin.on("end", () => process.exit()).resume();
  const { slack: files, socket, settings } = locateHome(process.env);
  const env = readJson<Environment>(files.env);
  if (!env || !slackAt(settings)) return;
  // The last supervisor's may take a moment to exit, and two would post everything twice.
  while (!(await lockHome({ root: files.root, socket: `${files.root}/none` }))) await delay(LOCK_POLL_MS);
  await runSlack({
    client: new Client({ transport: directTransport({ server: socket }) }),
    files,
    env,
    settings: () => slackAt(settings),
    log: (message) => printProgress(`${new Date().toISOString()} Slack: ${message}`),
  });
}

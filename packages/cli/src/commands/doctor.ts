import { existsSync, readdirSync, statfsSync } from "node:fs";
import { join } from "node:path";
import type { Environment, Health, RunSummary } from "@fabro/protocol";
import { isFinished, isOlderVersion, messageOf, plural, shortId, VERSION } from "@fabro/protocol";
import { type Home, locateHome, TORN_LINES } from "@fabro/system";
import { programChecks } from "../checks/agent-checks.ts";
import { daytonaChecks } from "../checks/machine-checks.ts";
import { gitCheck, homeCheck, keyChecks, serviceChecks, settingsCheck } from "../checks/setup-checks.ts";
import { slackChecks } from "../checks/slack-checks.ts";
import { connect, namedServer } from "../connection/connect.ts";
import { ensureSupervisor } from "../connection/daemon.ts";
import { EXIT, type GlobalOptions, printEither } from "../output.ts";
import { agentSetupChecks } from "../submit/agent-setup-report.ts";
import { type Check, describeChecks, reportOf } from "../views/report.ts";

const LOW_SPACE_BYTES = 200 * 2 ** 20;
const DISK_FIX =
  "Free some space, for instance with: fabro system prune. Runs go on by themselves once their journals can be written.";

function diskCheck({ root }: Home): Check {
  const { bavail, bsize } = statfsSync(root);
  const summary = `${Math.floor((bavail * bsize) / 2 ** 20)} MiB free under ${root}`;
  if (bavail * bsize >= LOW_SPACE_BYTES) return { name: "Disk", status: "pass", summary };
  return { name: "Disk", status: bavail === 0 ? "error" : "warning", summary, remediation: DISK_FIX };
}

function journalChecks(home: Home, runs: readonly RunSummary[]): Check[] {
  const faults = runs.flatMap(({ run_id, status, error }): Check[] => {
    const name = `Run ${shortId(run_id)}`;
    if (status.kind === "dead") {
      const remediation = `No other run is affected. Repair that line or restore the file, then run fabro doctor again. Deleting lines would lose their steers and answers, and repeat their work. Or discard the run: fabro rm ${shortId(run_id)}`;
      return [{ name, status: "error", summary: `Its journal is damaged. ${error?.message}`, remediation }];
    }
    if (error && !isFinished(status))
      return [{ name, status: "error", summary: `The run is stopped. ${error.message}`, remediation: DISK_FIX }];
    const torn = join(home.runs, run_id, TORN_LINES);
    const summary = "A crash left a torn last line in its journal, which was cut off. No accepted event was lost.";
    return existsSync(torn)
      ? [{ name, status: "warning", summary, remediation: `No action is needed. To clear this, delete ${torn}` }]
      : [];
  });
  return faults.length > 0
    ? faults
    : [{ name: "Journals", status: "pass", summary: `${plural(runs.length, "run")}, none with a known fault` }];
}

function indexCheck(home: Home, wasThere: boolean): Check {
  const summary = wasThere ? "in place" : "missing, which is harmless: it is a cache, and is rebuilt from the journals";
  return { name: "Index", status: "pass", summary: `${home.index} is ${summary}` };
}

function outboxChecks(home: Home, runs: readonly RunSummary[]): Check[] {
  const pending = existsSync(home.outbox) ? readdirSync(home.outbox) : [];
  return runs
    .filter(({ run_id, status }) => pending.includes(run_id) && isFinished(status))
    .map(({ run_id }) => ({
      name: `Run ${shortId(run_id)}`,
      status: "warning",
      summary: "A notification about it is still being tried.",
      remediation: `The attempts are logged in ${join(home.runs, run_id, "notifications.jsonl")}`,
    }));
}

function versionCheck({ version, pid, install }: Health): Check {
  const name = "Supervisor";
  const who = `fabro ${version}, pid ${pid}`;
  const remediation = "Restart the supervisor; its runs will carry on: fabro server restart";
  if (install?.fault)
    return { name, status: "error", summary: `${who}, cannot start its workers. ${install.fault}`, remediation };
  if (isOlderVersion(version, VERSION))
    return { name, status: "warning", summary: `${who}, is older than this ${VERSION}.`, remediation };
  if (!install?.changed) return { name, status: "pass", summary: who };
  const summary = `${who}, runs from its own copy of an install that has since been moved or replaced.`;
  return { name, status: "warning", summary, remediation };
}

async function supervisorChecks(home: Home): Promise<Check[]> {
  const name = "Supervisor";
  const hadIndex = existsSync(home.index);
  try {
    // Unlike an ordinary client request, `ensureSupervisor` times out if the supervisor hangs.
    const client = connect();
    const health = await (namedServer() ? client.health() : ensureSupervisor(home));
    await client.request("verifyJournals");
    const runs = await client.runs();
    return [
      versionCheck(health),
      ...journalChecks(home, runs),
      ...(namedServer()
        ? []
        : [...outboxChecks(home, runs), ...daytonaChecks(home), indexCheck(home, hadIndex), diskCheck(home)]),
    ];
  } catch (error) {
    const failed: Check = {
      name,
      status: "error",
      summary: messageOf(error),
      remediation: "Fix that, then run: fabro server restart",
    };
    return [failed, ...(existsSync(home.root) ? [diskCheck(home)] : [])];
  }
}

async function homeChecks(given: Environment): Promise<{ checks: Check[]; env: Environment }> {
  let home: Home;
  try {
    home = locateHome(given);
  } catch (error) {
    return {
      env: given,
      checks: [{ name: "Home", status: "error", summary: messageOf(error), remediation: "export FABRO_HOME=~/.fabro" }],
    };
  }
  const ofHome = homeCheck(home);
  if (ofHome.status === "error") return { env: given, checks: [ofHome] };
  const { check, env } = settingsCheck(home, given);
  const ofSupervisor = await supervisorChecks(home);
  const ofSlack = check.status === "error" || namedServer() ? [] : await slackChecks(home, env);
  return { env, checks: [ofHome, check, ...ofSupervisor, ...ofSlack] };
}

export async function doctor(options: GlobalOptions): Promise<number> {
  const { env, checks: ofHome } = await homeChecks(process.env as Environment);
  const [keys, git, programs] = await Promise.all([keyChecks(env), gitCheck(env), programChecks(env)]);
  const checks = [...keys, git, ...ofHome, ...serviceChecks(), ...programs, ...agentSetupChecks(env)];
  printEither(options, reportOf("fabro doctor", "This machine", checks), describeChecks(checks));
  return checks.some(({ status }) => status === "error") ? EXIT.failure : EXIT.ok;
}

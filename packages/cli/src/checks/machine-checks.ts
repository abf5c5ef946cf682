import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment, LauncherSettings } from "@fabro/protocol";
import { excerpt, lastLines, ULID_PATTERN, withoutCredentials } from "@fabro/protocol";
import { type Home, namesIn } from "@fabro/system";
import { execa } from "execa";
import type { Check } from "../views/report.ts";

const TIMEOUT_MS = 20_000;

/** Whether a machine that shares no disk can be reached, and has what a worker needs. */
export async function machineCheck(launcher: LauncherSettings, env: Environment): Promise<Check> {
  const name = "Machine";
  if (launcher.daytona)
    return { name, status: "pass", summary: "a Daytona sandbox, which is not made until a run starts" };
  const [file = "", ...args] = launcher.command;
  const options = {
    env: withoutCredentials(env, {}),
    extendEnv: false,
    stdin: "ignore",
    timeout: TIMEOUT_MS,
    reject: false,
  } as const;
  const versions: string[] = [];
  for (const program of ["node", "git"]) {
    const { failed, timedOut, stdout, stderr, shortMessage } = await execa(
      file,
      [...args, program, "--version"],
      options,
    );
    if (timedOut)
      return { name, status: "warning", summary: `${launcher.name} did not answer in ${TIMEOUT_MS / 1000} s.` };
    const cause = excerpt(lastLines(stderr || (shortMessage ?? ""), 1), 300);
    if (failed) return { name, status: "error", summary: `Cannot run ${program} on ${launcher.name}: ${cause}` };
    versions.push(/\d+\.[\d.]*\d/.exec(lastLines(stdout, 1))?.[0] ?? "");
  }
  const summary = `${launcher.name} has Node ${versions[0]} and git ${versions[1]}`;
  return Number.parseInt(versions[0] ?? "", 10) < 20
    ? { name, status: "error", summary, remediation: "Install Node 20 or later there." }
    : { name, status: "pass", summary };
}

/** The Daytona sandboxes that cost money although their runs have no more use for them. */
export function daytonaChecks({ sandboxesDue }: Home): Check[] {
  return namesIn(sandboxesDue)
    .filter((id) => ULID_PATTERN.test(id))
    .flatMap((id): Check[] => {
      const path = join(sandboxesDue, id);
      const { wanted, problem } = JSON.parse(readFileSync(path, "utf8"));
      const name = `Daytona sandbox fabro-${id.toLowerCase()}`;
      const remediation = `fabro keeps trying. Or delete it in Daytona's dashboard, and then delete ${path}`;
      if (problem)
        return [{ name, status: "error", summary: `It could not be stopped or deleted. ${problem}`, remediation }];
      const summary = "It is stopped, and kept because it has files that did not come back.";
      return wanted === "kept"
        ? [{ name, status: "warning", summary, remediation: `To delete it with its run: fabro rm --force ${id}` }]
        : [];
    });
}

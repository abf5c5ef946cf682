import { existsSync } from "node:fs";
import { isatty } from "node:tty";
import type { Client } from "@fabro/client";
import { nameOf } from "@fabro/format";
import { sandboxPlanOf, withoutRepositoryVariables, workspaceOf } from "@fabro/git";
import type { ContainerSettings, Environment, PropertiesOf, RunSummary } from "@fabro/protocol";
import {
  FabroError,
  hasOwnDisk,
  isFinished,
  shellQuote,
  shortId,
  withoutCredentials,
  workingDirectoryOf,
} from "@fabro/protocol";
import { Bubblewrap, Container, containerEnvironment, containerNameOf, type SandboxPlan } from "@fabro/sandbox";
import { execa } from "execa";
import { printProgress } from "../output.ts";
import { findRunHere } from "./work.ts";

/** The run can write the start-up files of a shell in its sandbox, so none is read. */
const SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh";
const EXIT_KILLED = 137;

const warn = (text: string): void => printProgress(text, "yellow");

/** With a prompt of its own, so that nobody takes the shell in their checkout for this one. */
function startOf({ run_id }: RunSummary): string {
  return `export PS1=${shellQuote(`(fabro ${shortId(run_id)}) $ `)}; ${SHELL}`;
}

async function interact([file = "", ...args]: readonly string[], cwd: string, env: Environment): Promise<number> {
  // Ctrl-C is for the shell.
  process.on("SIGINT", () => {});
  const { exitCode = 1 } = await execa(file, args, { cwd, env, extendEnv: false, stdio: "inherit", reject: false });
  return exitCode;
}

async function specOf(client: Client, runId: string): Promise<PropertiesOf<"run.created">> {
  for await (const event of client.events(runId)) if (event.event === "run.created") return event.properties;
  throw new FabroError("journal_damaged", `Run ${runId} has no first event.`);
}

/** In the run's own container, or for a run that has ended without keeping it, in a new one for this shell alone. */
async function inContainer(
  run: RunSummary,
  plan: SandboxPlan,
  settings: ContainerSettings,
  cwd: string,
  env: Environment,
): Promise<number> {
  const options = { onProgress: printProgress, onWarning: (text: string) => warn(`warning: ${text}`) };
  const own = new Container(plan, settings, options);
  const isThere = await own.isListed("all");
  if (!isThere && !isFinished(run.status))
    throw new FabroError("no_workspace", `The container of ${nameOf(run)} is not made yet.`);
  if (!isThere) warn("note: The run's container is gone. This is a new one around the same workspace.");
  const name = containerNameOf({ ...plan, workspace: `shell ${process.pid}` });
  const container = isThere ? own : new Container(plan, settings, { ...options, name });
  const variables = Object.entries(env).map((pair) => `--env=${pair.join("=")}`);
  const flags = ["--interactive", ...(isatty(0) ? ["--tty"] : []), `--workdir=${cwd}`, ...variables];
  try {
    if (!(await container.isListed("running"))) await container.start();
    const argv = [container.engine.program, "exec", ...flags, container.name, "sh", "-c", startOf(run)];
    const exitCode = await interact(argv, "/", container.engine.env);
    if (exitCode === EXIT_KILLED) warn("\nThe container was stopped, as it is when its run parks, goes on or ends.");
    return exitCode;
  } finally {
    await (isThere ? container.stop() : container.remove());
  }
}

/** In a new session, nothing inside can type into the user's terminal. `script` gives the shell one of its own. */
function inBubblewrap(run: RunSummary, plan: SandboxPlan, cwd: string, env: Environment): Promise<number> {
  const start = startOf(run);
  const line = `[ -t 0 ] && command -v script >/dev/null && SHELL=/bin/sh exec script -qec ${shellQuote(start)} /dev/null; ${start}`;
  const command = new Bubblewrap(plan).wrap(["--new-session", "sh", "-c", line], { cwd, env }, true);
  return interact(command.argv, command.cwd, command.env);
}

/** Exits as the shell does. */
export async function shell(selector: string): Promise<number> {
  const { client, run } = await findRunHere(selector, "change_files");
  const spec = await specOf(client, run.run_id);
  const [cwd, env] = [workingDirectoryOf(spec), withoutRepositoryVariables(process.env as Environment)];
  if (!existsSync(cwd) || (run.workspace && !run.workspace_ready))
    throw new FabroError("no_workspace", `The workspace of ${nameOf(run)}, ${cwd}, is not there.`);
  const isMirror = hasOwnDisk(spec.settings);
  if (isMirror)
    warn(
      `note: This is the copy on your machine of what the run has on ${spec.settings.launcher?.name}, with no sandbox.`,
    );
  const bounds = run.dry_run || isMirror ? undefined : spec.settings.sandbox;
  const open = (): Promise<number> => {
    if (!bounds) return interact([env.SHELL || "/bin/sh"], cwd, { ...env, PWD: cwd });
    const plan = sandboxPlanOf({ spec, env, runDirectory: spec.run_dir, bounds }, workspaceOf(run, env));
    // The run can read what a process in its sandbox is given, so this shell gets no credentials.
    const own = withoutCredentials(env, { env: spec.settings.env });
    if (!bounds.container) return inBubblewrap(run, plan, cwd, own);
    const inside = { ...containerEnvironment(own, spec.settings), TERM: env.TERM ?? "dumb" };
    return inContainer(run, plan, bounds.container, cwd, inside);
  };
  const place = `the ${bounds ? "sandbox" : "workspace"} of ${nameOf(run)}`;
  if (isatty(0)) printProgress(`This is ${place}. To leave it: exit`, "cyan");
  const exitCode = await open();
  if (isatty(0)) warn(`You have left ${place}, and are back in ${process.cwd()}.`);
  return exitCode;
}

import { existsSync } from "node:fs";
import { isatty } from "node:tty";
import type { Client } from "@fabro/client";
import { nameOf } from "@fabro/format";
import { sandboxPlanOf, withoutRepositoryVariables, workspaceOf } from "@fabro/git";
import {
  type Environment,
  FabroError,
  isFinished,
  type PropertiesOf,
  type RunSummary,
  workingDirectoryOf,
} from "@fabro/protocol";
import {
  Bubblewrap,
  Container,
  containerEnvironment,
  containerNameOf,
  processEnvironment,
  type SandboxPlan,
} from "@fabro/sandbox";
import { execa } from "execa";
import { printProgress } from "../output.ts";
import { findRunHere } from "./work.ts";

/** The run can write the start-up files of a shell in its sandbox, so none is read. */
const SHELL_INSIDE = ["sh", "-c", "command -v bash >/dev/null && exec bash --norc; exec sh"] as const;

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

async function inContainer(
  container: Container,
  cwd: string,
  inside: Environment,
  isBorrowed: boolean,
): Promise<number> {
  const { engine, name } = container;
  const variables = Object.entries(inside).map((pair) => `--env=${pair.join("=")}`);
  const flags = ["--interactive", ...(isatty(0) ? ["--tty"] : []), `--workdir=${cwd}`, ...variables];
  try {
    if (!(await container.isListed("running"))) await container.start();
    return await interact([engine.program, "exec", ...flags, name, ...SHELL_INSIDE], "/", engine.env);
  } finally {
    await (isBorrowed ? container.stop() : container.remove());
  }
}

/** The run's own container, or for a run that has ended without keeping it, a new one for this shell alone. */
async function containerFor(
  plan: SandboxPlan,
  run: RunSummary,
): Promise<{ container: Container; isBorrowed: boolean } | undefined> {
  const settings = plan.bounds.container;
  if (!settings) return undefined;
  const options = {
    onProgress: printProgress,
    onWarning: (text: string) => printProgress(`warning: ${text}`, "yellow"),
  };
  const own = new Container(plan, settings, options);
  if (await own.isListed("all")) return { container: own, isBorrowed: true };
  if (!isFinished(run.status)) throw new FabroError("no_workspace", `The container of ${nameOf(run)} is not made yet.`);
  printProgress("note: The run's container is gone. This is a new one around the same workspace.", "yellow");
  const name = containerNameOf({ ...plan, workspace: `shell ${process.pid}` });
  return { container: new Container(plan, settings, { ...options, name }), isBorrowed: false };
}

/** Exits as the shell does. */
export async function shell(selector: string): Promise<number> {
  const { client, run } = await findRunHere(selector, "change_files");
  const spec = await specOf(client, run.run_id);
  const [cwd, env] = [workingDirectoryOf(spec), withoutRepositoryVariables(process.env as Environment)];
  if (!existsSync(cwd) || (run.workspace && !run.workspace_ready))
    throw new FabroError("no_workspace", `The workspace of ${nameOf(run)}, ${cwd}, is not there.`);
  const { sandbox: bounds } = spec.settings;
  if (!bounds || run.dry_run) return interact([env.SHELL || "/bin/sh"], cwd, { ...env, PWD: cwd });

  const plan = sandboxPlanOf({ spec, env, runDirectory: spec.run_dir, bounds }, workspaceOf(run, env));
  // The run can read what a process in its sandbox is given, so this shell gets no credentials.
  const { FABRO_RUN_ID: _id, ...own } = processEnvironment(run.run_id, env, { ...spec.settings, env_pass: [] }).env;
  const found = await containerFor(plan, run);
  if (found) {
    const inside = { ...containerEnvironment(own, spec.settings), TERM: env.TERM ?? "dumb" };
    return inContainer(found.container, cwd, inside, found.isBorrowed);
  }
  // A new session, so that what the run left there cannot type into the user's terminal.
  const command = new Bubblewrap(plan).wrap(["--new-session", ...SHELL_INSIDE], { cwd, env: own }, true);
  return interact(command.argv, command.cwd, command.env);
}

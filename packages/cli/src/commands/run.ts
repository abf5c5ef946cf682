import { type Client, runPath } from "@fabro/client/client";
import type { RunSummary } from "@fabro/protocol/api";
import { ulid } from "ulid";
import { connect, findRun } from "../connect.ts";
import { EXIT, type GlobalOptions, printEither, printJson } from "../output.ts";
import { callerEnvironment, requireCurrentSupervisor, type SpecOptions, specFor } from "../submission.ts";
import { watchRun } from "../watch-run.ts";

type StartOptions = GlobalOptions & { detach?: boolean };

export async function watchOrDetach(
  client: Client,
  starting: Promise<RunSummary>,
  options: StartOptions,
  sinceSeq?: number,
): Promise<number> {
  if (!options.detach) return watchRun(client, starting, { ...options, sinceSeq, onInterrupt: "cancel" });
  const { run_id } = await starting;
  printEither(options, { run_id }, run_id);
  return EXIT.ok;
}

async function submit(
  workflow: string | undefined,
  options: StartOptions & SpecOptions,
  start: boolean,
): Promise<number> {
  const run_id = ulid();
  const spec = await specFor(run_id, workflow, options);
  const client = connect();
  await requireCurrentSupervisor(client);
  return watchOrDetach(client, client.createRun({ run_id, spec, env: callerEnvironment(), start }), options);
}

export function run(workflow: string | undefined, options: StartOptions & SpecOptions): Promise<number> {
  return submit(workflow, options, true);
}

export function create(workflow: string | undefined, options: GlobalOptions & SpecOptions): Promise<number> {
  return submit(workflow, { ...options, detach: true }, false);
}

export async function start(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  await client.call("POST", runPath(run.run_id, "start"), { env: callerEnvironment() });
  if (options.json) printJson({ run_id: run.run_id });
}

export async function resume(selector: string, options: StartOptions): Promise<number> {
  const { client, run } = await findRun(selector, "change");
  const resuming = client.call<RunSummary>("POST", runPath(run.run_id, "start"), {
    resume: true,
    env: callerEnvironment(),
  });
  return watchOrDetach(client, resuming, options, run.last_seq + 1);
}

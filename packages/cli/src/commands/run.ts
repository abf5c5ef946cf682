import { isatty } from "node:tty";
import type { Client } from "@fabro/client";
import { FabroError, type NewImage, type RunSummary } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { launchersAt } from "@fabro/workflow";
import { ulid } from "ulid";
import { connect, findRun, namedServer } from "../connection/connect.ts";
import { readSteer, readTask } from "../input/steer-input.ts";
import { EXIT, type GlobalOptions, printEither, printJson, printProgress } from "../output.ts";
import { type AttemptOptions, agentsFor, specsForAttempts } from "../submit/attempts.ts";
import type { SpecOptions } from "../submit/spec-options.ts";
import { callerEnvironment, requireCurrentSupervisor, type SubmitOptions, specFor } from "../submit/submission.ts";
import { firstOwnSeq, watchRun } from "../tui/watch/watch-run.ts";
import type { WatchOptions } from "../tui/watch/watcher.ts";

type StartOptions = GlobalOptions & Pick<WatchOptions, "isPublished"> & { detach?: boolean };

/** An attached command with no terminal is a script, which would only wait for an agent's question to time out. */
export const isUnattended = ({ detach }: StartOptions): true | undefined => (!detach && !isatty(0)) || undefined;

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

async function submitAttempts(
  workflow: string | undefined,
  options: SubmitOptions & AttemptOptions & StartOptions,
): Promise<number> {
  const attempts = await specsForAttempts(workflow, options, {
    id: ulid(),
    agents: agentsFor(options),
    caller: "command",
  });
  for (const message of attempts[0]?.spec.settings.bound_notices ?? []) printProgress(message, "yellow");
  const client = connect();
  await requireCurrentSupervisor(client);
  const unattended = isUnattended(options);
  const starting = Promise.all(attempts.map((attempt) => client.createRun({ ...attempt, start: true, unattended })));
  if (!options.detach) return (await import("../tui/watch/watch-group.ts")).watchGroup(client, starting, options);
  for (const { run_id } of await starting) printEither(options, { run_id }, run_id);
  return EXIT.ok;
}

async function submit(
  workflow: string | undefined,
  options: StartOptions & SpecOptions & AttemptOptions,
  start: boolean,
  images?: NewImage[],
): Promise<number> {
  if (options.attempt ?? (options.attempts ?? 1) > 1) return submitAttempts(workflow, { ...options, images });
  const run_id = ulid();
  const submitted = await specFor(run_id, workflow, { ...options, images }, "command");
  // An attached run shows these notices among its first events, so only a detached one prints them here.
  for (const message of (options.detach && submitted.spec.settings.bound_notices) || [])
    printProgress(message, "yellow");
  const client = connect();
  await requireCurrentSupervisor(client);
  return watchOrDetach(
    client,
    client.createRun({ run_id, ...submitted, start, unattended: isUnattended(options) }),
    options,
  );
}

export function run(workflow: string | undefined, options: StartOptions & SpecOptions): Promise<number> {
  return submit(workflow, options, true);
}

export async function exec(words: string[], options: StartOptions & SpecOptions): Promise<number> {
  if (options.maxFixes !== undefined && options.verify === undefined)
    throw new FabroError("usage", "--max-fixes needs --verify.");
  const { text, image: pipedImage } = await readTask(words, options.image);
  if (text === "") throw new FabroError("usage", 'Say what to do: fabro exec "task"');
  return submit(undefined, { ...options, task: text }, true, pipedImage && [pipedImage]);
}

export function create(workflow: string | undefined, options: GlobalOptions & SpecOptions): Promise<number> {
  return submit(workflow, { ...options, detach: true }, false);
}

export async function start(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change_files");
  await client.request("startRun", [run.run_id], { body: { env: callerEnvironment() } });
  if (options.json) printJson({ run_id: run.run_id });
}

export async function resume(selector: string, options: StartOptions): Promise<number> {
  const { client, run } = await findRun(selector, "change_files");
  const resuming = client.request("startRun", [run.run_id], {
    body: {
      resume: true,
      unattended: isUnattended(options),
      env: callerEnvironment(),
      launchers: namedServer() ? undefined : launchersAt(locateHome(process.env).settings),
    },
  });
  return watchOrDetach(client, resuming, options, run.last_seq + 1);
}

export async function continueRun(
  selector: string,
  words: string[],
  options: StartOptions & { image?: string[] },
): Promise<number> {
  const { text, attachment, images } = await readSteer(words, options);
  if (attachment !== undefined)
    throw new FabroError(
      "usage",
      "continue takes up to 8192 characters of text. Put longer input in a file, and give its path in the text.",
    );
  const { client, run } = await findRun(selector, "change_files");
  const request = { text, images, env: callerEnvironment(), new_run_id: ulid(), unattended: isUnattended(options) };
  const created = await client.request("continueRun", [run.run_id], { body: request });
  const sinceSeq = options.detach ? 1 : await firstOwnSeq(client, created.run_id);
  return watchOrDetach(client, Promise.resolve(created), options, sinceSeq);
}

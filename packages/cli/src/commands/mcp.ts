import { statSync } from "node:fs";
import { PassThrough } from "node:stream";
import { Client } from "@fabro/client";
import { carriesOn } from "@fabro/format";
import type { Compiled, McpHost, OwnRun } from "@fabro/integrations";
import { serveMcp } from "@fabro/integrations/mcp";
import {
  type Environment,
  FabroError,
  initialRunState,
  type JournalEvent,
  keepHeadAndTail,
  type RunSummary,
} from "@fabro/protocol";
import { deferred, locateHome, onLines } from "@fabro/system";
import { execa } from "execa";
import { connect, directTransport } from "../connection/connect.ts";
import { commandLineFor, selfCommand } from "../self.ts";
import type { Parent } from "../submit/child-run.ts";
import { callerEnvironment } from "../submit/submission.ts";
import { isInsideRun } from "../submit/trust/check.ts";
import type { CompileInput } from "./compile.ts";

const MAX_ERROR_BYTES = 4000;

async function runSelf(
  args: readonly string[],
  cwd: string,
  input = "",
): Promise<{ stdout: string; stderr: string; failed: boolean }> {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw new FabroError("usage", `There is no directory ${cwd}.`);
  const [node, script] = selfCommand();
  const env = { ...process.env, FABRO_JSON: undefined, FABRO_QUIET: undefined };
  return execa(node, [script, ...args], { cwd, input, env, extendEnv: false, reject: false });
}

async function compile(input: CompileInput): Promise<Compiled> {
  const { stdout, stderr, failed } = await runSelf(["__compile"], input.cwd, JSON.stringify(input));
  if (failed)
    throw new FabroError("invalid_workflow", keepHeadAndTail(stderr.replace(/^error: /m, ""), MAX_ERROR_BYTES));
  return JSON.parse(stdout);
}

async function apply(run: RunSummary, paths: readonly string[], isThreeWay: boolean): Promise<string> {
  const args = ["apply", ...(isThreeWay ? ["--3way"] : []), "--", run.run_id, ...paths];
  const { stdout, stderr, failed } = await runSelf(args, run.repository_root ?? run.source_directory);
  const text = `${stdout}\n${stderr.replace(/^error: /m, "")}`.trim();
  if (failed) throw new FabroError("apply_failed", keepHeadAndTail(text, MAX_ERROR_BYTES));
  return text;
}

/** Inside a run it has no tools: an agent program starts it there too, and would escape the run's cap and workspace. */
export function start(): Promise<void> {
  const host: McpHost = {
    connect: () => connect(),
    environment: callerEnvironment,
    compile: (request) => compile({ ...request, env: process.env as Environment }),
    apply,
    commandLine: commandLineFor,
  };
  return serveMcp(isInsideRun() ? undefined : host, process.stdin, process.stdout);
}

async function parentOf(client: Client, ownRun: OwnRun): Promise<Parent> {
  const { run_id } = ownRun;
  const [summary, { caps }, { data }] = await Promise.all([
    client.summary(run_id),
    client.billing(run_id),
    client.request("listEvents", [run_id], { query: { limit: 1 } }),
  ]);
  return { ...ownRun, summary, caps, spec: initialRunState(data[0] as JournalEvent).spec };
}

async function runsBefore(client: Client, run: RunSummary): Promise<string[]> {
  // It may have been removed.
  const source = run.forked_from && (await client.summary(run.forked_from).catch(() => undefined));
  return source && carriesOn(run, source) ? [source.run_id, ...(await runsBefore(client, source))] : [];
}

/** `fabro __run-tools`, which the supervisor starts for a run's own agent. The first line of stdin says which. */
export async function serveRunTools(): Promise<void> {
  const first = deferred<OwnRun & { env: Environment; secrets: Environment }>();
  const messages = new PassThrough();
  let lines = 0;
  onLines(process.stdin, (line) => (lines++ === 0 ? first.resolve(JSON.parse(line)) : messages.write(`${line}\n`)));
  process.stdin.on("end", () => process.exit());
  const { env: ofRun, secrets, ...ownRun } = await first.promise;
  const { root, settings, socket } = locateHome(process.env);
  const client = new Client({ transport: directTransport({ server: socket }) });
  const env = { ...ofRun, FABRO_HOME: root, FABRO_CONFIG: ofRun.FABRO_CONFIG ?? settings };
  const host: McpHost = {
    ownRun,
    earlierRunIds: await runsBefore(client, await client.summary(ownRun.run_id)),
    connect: () => client,
    environment: () => env,
    async compile(request) {
      const parent = await parentOf(client, ownRun);
      return compile({ ...request, cwd: parent.spec.source_directory, env: { ...env, ...secrets }, parent });
    },
    commandLine: (args) => `fabro ${args}`,
  };
  return serveMcp(host, messages, process.stdout);
}

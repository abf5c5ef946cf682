import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Hook, ProcessId } from "@fabro/protocol";
import { fillAllFrom, fillFrom, HeadTailBuffer, lastLines, withoutCredentials } from "@fabro/protocol";
import { HookDecision } from "@fabro/protocol/spec";
import { createFetch, readUpTo } from "@fabro/system";
import { fillScriptFrom } from "@fabro/workflow/runtime";
import { jsonObjectsIn } from "../routing/json-objects.ts";
import type { RunContext } from "../run-context.ts";
import { type ProcessSite, withToolEnvironment } from "../stages/processes.ts";
import { outputDirectoryOf } from "../workspace/sandbox.ts";

const MAX_OUTPUT_BYTES = 64 * 1024;
const SYNONYMS = new Map([
  ["deny", "block"],
  ["allow", "proceed"],
  ["approve", "proceed"],
]);

export type ActionOf<Type> = Extract<Hook["action"], { type: Type }>;

export interface HookCall {
  run: RunContext;
  input: { event: string; run_id: string; workflow_name: string; node_id?: unknown };
  site: ProcessSite;
  /** Journals `hook.started`. The hook must have no side effects until this resolves. */
  announce(process?: ProcessId): Promise<void>;
  /** Waits while the run is at its cost or token cap. Rejects if the run has ended and cannot pause. */
  beforeSpending(signal: AbortSignal): Promise<void>;
  signal: AbortSignal;
}

function decisionIn(text: string): HookDecision | undefined {
  const withoutNulls = (object: object): object =>
    Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
  const parsed = jsonObjectsIn(text).findLast(({ decision }) => typeof decision === "string");
  if (!parsed) return undefined;
  const decision = String(parsed.decision).toLowerCase();
  // A malformed decision blocks: the hook may have been trying to object.
  return (
    HookDecision.safeParse(withoutNulls({ ...parsed, decision: SYNONYMS.get(decision) ?? decision })).data ?? {
      decision: "block",
      reason: `Its decision cannot be read: ${JSON.stringify(parsed)}. Use proceed, skip, block or override.`,
    }
  );
}

/** The input is on stdin, and in the file that FABRO_HOOK_CONTEXT names. */
export async function runHookScript(
  { run, input, site, announce, signal }: HookCall,
  action: ActionOf<"script">,
): Promise<HookDecision> {
  // A container cannot be given a new mount, and it already has the output directory.
  const parent = run.spec.settings.sandbox?.container ? outputDirectoryOf(run) : tmpdir();
  mkdirSync(parent, { recursive: true });
  const directory = mkdtempSync(join(parent, "fabro-hook-"));
  const output = { stdout: new HeadTailBuffer(MAX_OUTPUT_BYTES), stderr: new HeadTailBuffer(MAX_OUTPUT_BYTES) };
  try {
    const env = {
      FABRO_HOOK_CONTEXT: join(directory, "context.json"),
      FABRO_EVENT: input.event,
      FABRO_WORKFLOW: input.workflow_name,
      FABRO_NODE_ID: String(input.node_id ?? ""),
    };
    writeFileSync(env.FABRO_HOOK_CONTEXT, `${JSON.stringify(input)}\n`);
    const visible = { ...withoutCredentials(run.env, run.spec.settings), ...env };
    const script = `exec < "$FABRO_HOOK_CONTEXT"; ${fillScriptFrom(visible, action.script)}`;
    const ending = await withToolEnvironment(
      run,
      action.on_host ? { ...site, cwd: run.spec.source_directory, isOnHost: true } : { ...site, shown: [directory] },
      ({ processes }) =>
        processes.run({
          script,
          env,
          signal,
          timeoutMs: undefined,
          announce,
          onOutput: (stream, text) => void output[stream].add(text),
        }),
    );
    if (ending.termination !== "exited") throw signal.reason;
    const { exitCode } = ending;
    const parsed = exitCode === 0 || exitCode === 2 ? decisionIn(String(output.stdout)) : undefined;
    const reason = lastLines(String(output.stderr) || String(output.stdout), 20) || `It exited with code ${exitCode}.`;
    return parsed ?? (exitCode === 0 ? { decision: "proceed" } : { decision: "block", reason });
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

export async function postHook(
  { run, input, announce, signal }: HookCall,
  action: ActionOf<"http">,
): Promise<HookDecision> {
  const url = fillFrom(run.env, action.url);
  await announce();
  if (action.tls !== "off" && !/^https:/i.test(url))
    return { decision: "block", reason: 'Its url is not https. Set tls = "off" to allow that.' };
  const response = await createFetch(run.env, { rejectUnauthorized: action.tls === "verify" })(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...fillAllFrom(run.env, action.headers) },
    body: JSON.stringify(input),
    signal,
  });
  const body = await readUpTo(response, MAX_OUTPUT_BYTES);
  if (!response.ok) throw new Error(`It answered HTTP ${response.status}.`);
  return decisionIn(body) ?? { decision: "proceed" };
}

import type { Client } from "@fabro/client";
import { nameOf } from "@fabro/format";
import { FabroError, messageOf, type RunSummary } from "@fabro/protocol";
import { EXIT, printProgress } from "../output.ts";
import { connect, findRun, type Purpose, selectionOf } from "./connect.ts";

/** For each attempt of the group, the run that has its work now: the first, or the newest that continues it. */
export function latestAttempts(runs: Iterable<RunSummary>, groupId: string): RunSummary[] {
  const latest = new Map<number, RunSummary>();
  for (const run of [...runs].sort((a, b) => a.created_at.localeCompare(b.created_at)))
    if (run.group?.id === groupId && run.status.kind !== "submitted") latest.set(run.group.attempt, run);
  return [...latest].sort(([a], [b]) => a - b).map(([, run]) => run);
}

async function attemptsWith(client: Client, run: RunSummary): Promise<RunSummary[]> {
  if (!run.group)
    throw new FabroError("usage", `There is only one attempt: ${nameOf(run)} was started without --attempts.`);
  return latestAttempts(await client.runs(), run.group.id);
}

export async function findAttempts(
  selector: string,
  purpose: Purpose,
): Promise<{ client: Client; runs: RunSummary[] }> {
  const client = connect();
  const run = await client.resolve({ ...selectionOf(selector, purpose), any_attempt: true });
  return { client, runs: await attemptsWith(client, run) };
}

/** The run that `selector` names, or with `all` each attempt of its group. */
export async function findTargets(
  selector: string,
  all: boolean | undefined,
): Promise<{ client: Client; runs: RunSummary[] }> {
  if (all) return findAttempts(selector, "change");
  const { client, run } = await findRun(selector, "change");
  if (run.group && selector === "last")
    printProgress(`note: This is for attempt ${run.group.attempt} only. For all of them, add --all.`, "yellow");
  return { client, runs: [run] };
}

/** Acts on the runs at the same time, and prints in their order. One that fails does not hold back the others. */
export async function forEachTarget(
  runs: readonly RunSummary[],
  act: (run: RunSummary) => Promise<() => Promise<number> | number>,
): Promise<number> {
  const results = await Promise.allSettled(runs.map(act));
  let exitCode: number = EXIT.ok;
  for (const result of results) {
    if (result.status === "fulfilled") exitCode = Math.max(exitCode, await result.value());
    else if (runs.length === 1) throw result.reason;
    else {
      printProgress(`error: ${messageOf(result.reason)}`, "red");
      exitCode = EXIT.failure;
    }
  }
  return exitCode;
}

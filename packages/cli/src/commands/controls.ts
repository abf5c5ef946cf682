import type { Client } from "@fabro/client";
import { isHeld, nameOf } from "@fabro/format";
import { isFinished, type RunSummary, sharesOf, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { findTargets, forEachTarget } from "../connection/groups.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";

type ControlOptions = GlobalOptions & { all?: boolean };

/** With --all, an attempt that has ended gets a line that says so, and is no error. */
async function onTargets(
  selector: string,
  options: ControlOptions,
  act: (client: Client, run: RunSummary, count: number) => Promise<[summary: RunSummary, text: string]>,
): Promise<number> {
  const { client, runs } = await findTargets(selector, options.all);
  return forEachTarget(runs, async (run) => {
    const [summary, text] =
      options.all && isFinished(run.status)
        ? [run, `Nothing to do: ${nameOf(run)} has ended.`]
        : await act(client, run, runs.length);
    return () => {
      printEither(options, summary, text);
      return EXIT.ok;
    };
  });
}

/** Waits for the run to end, so that its files have stopped changing before the user's next command. */
export async function cancelAndWait(client: Client, runId: string): Promise<RunSummary> {
  const summary = await client.control(runId, "cancel");
  if (isFinished(summary.status)) return summary;
  for await (const { event, properties } of client.follow(runId, { sinceSeq: summary.last_seq + 1 }))
    if (event === "run.notice" && properties.code === "remote_files_kept")
      printProgress(`warning: ${properties.message}`, "yellow");
  return client.summary(runId);
}

export function cancel(selector: string, options: ControlOptions): Promise<number> {
  return onTargets(selector, options, async (client, run) => {
    const summary = await cancelAndWait(client, run.run_id);
    const { status } = summary;
    const wasInTime = status.kind === "failed" && status.reason === "cancelled";
    return [summary, wasInTime ? `Cancelled ${nameOf(run)}.` : `Too late: ${nameOf(run)} has ${status.kind}.`];
  });
}

export function pause(selector: string, options: ControlOptions): Promise<number> {
  return onTargets(selector, options, async (client, run) => {
    const summary = await client.control(run.run_id, "pause");
    const what =
      summary.status.kind === "paused"
        ? `Paused ${nameOf(run)}.`
        : `Pausing ${nameOf(run)} at its next round or stage.`;
    return [summary, `${what} To go on: fabro unpause ${shortId(run.run_id)}${options.all ? " --all" : ""}`];
  });
}

export function unpause(
  selector: string,
  options: ControlOptions & { maxCost?: number; maxTotalTokens?: number },
): Promise<number> {
  const { maxCost: max_cost_usd, maxTotalTokens: max_total_tokens } = options;
  return onTargets(selector, options, async (client, run, count) => {
    const summary = await client.control(run.run_id, "unpause", sharesOf({ max_cost_usd, max_total_tokens }, count));
    const otherwise =
      (max_cost_usd ?? max_total_tokens)
        ? `Set the cap of ${nameOf(run)}.`
        : `Nothing to do: ${nameOf(run)} was not paused.`;
    return [summary, isHeld(run) ? `Unpaused ${nameOf(run)}.` : otherwise];
  });
}

export async function interrupt(selector: string, options: GlobalOptions & { stage?: string }): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  await client.interrupt(run.run_id, options.stage);
  const id = shortId(run.run_id);
  const next = `To go on: fabro steer ${id} "text"${options.stage ? ` --stage ${options.stage}` : ""}, or: fabro unpause ${id}`;
  printEither(options, await client.summary(run.run_id), `Interrupted the agent of ${nameOf(run)}. ${next}`);
}

import { isHeld, nameOf } from "@fabro/format";
import { isFinished, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { type GlobalOptions, printEither } from "../output.ts";

/** Waits for the run to end, so that its files have stopped changing before the user's next command. */
export async function cancel(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  let summary = await client.control(run.run_id, "cancel");
  if (!isFinished(summary.status)) {
    for await (const _event of client.follow(run.run_id, { sinceSeq: summary.last_seq + 1 }));
    summary = await client.summary(run.run_id);
  }
  const { status } = summary;
  const wasInTime = status.kind === "failed" && status.reason === "cancelled";
  printEither(
    options,
    summary,
    wasInTime ? `Cancelled ${nameOf(run)}.` : `Too late: ${nameOf(run)} has ${status.kind}.`,
  );
}

export async function pause(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  const summary = await client.control(run.run_id, "pause");
  const what =
    summary.status.kind === "paused" ? `Paused ${nameOf(run)}.` : `Pausing ${nameOf(run)} at its next round or stage.`;
  printEither(options, summary, `${what} To go on: fabro unpause ${shortId(run.run_id)}`);
}

export async function unpause(
  selector: string,
  options: GlobalOptions & { maxCost?: number; maxTotalTokens?: number },
): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  const summary = await client.control(run.run_id, "unpause", {
    max_cost_usd: options.maxCost,
    max_total_tokens: options.maxTotalTokens,
  });
  const otherwise =
    (options.maxCost ?? options.maxTotalTokens)
      ? `Set the cap of ${nameOf(run)}.`
      : `Nothing to do: ${nameOf(run)} was not paused.`;
  printEither(options, summary, isHeld(run) ? `Unpaused ${nameOf(run)}.` : otherwise);
}

export async function interrupt(selector: string, options: GlobalOptions & { stage?: string }): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  await client.interrupt(run.run_id, options.stage);
  const id = shortId(run.run_id);
  const next = `To go on: fabro steer ${id} "text"${options.stage ? ` --stage ${options.stage}` : ""}, or: fabro unpause ${id}`;
  printEither(options, await client.summary(run.run_id), `Interrupted the agent of ${nameOf(run)}. ${next}`);
}

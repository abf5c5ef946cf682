import { sleepUntil } from "@fabro/system";
import { type AttemptResult, failed } from "../results.ts";
import type { StageContext } from "../run-context.ts";

export async function runNoOp(): Promise<AttemptResult> {
  return { status: "succeeded" };
}

/** A conditional node repeats the previous stage's result, so that its edges route on that result. */
export async function runConditional({ lane }: StageContext): Promise<AttemptResult> {
  const {
    status = "succeeded",
    failure,
    custom_outcome,
    preferred_label,
    suggested_next_ids,
  } = lane.history.at(-1)?.result ?? {};
  return {
    status,
    failure: failure && { ...failure, failure_signature: undefined },
    custom_outcome,
    preferred_label,
    suggested_next_ids,
  };
}

/** The deadline counts from the stage's start, so a relaunch waits only for the remaining time. */
export async function runWait({ run, node, progress, signal }: StageContext): Promise<AttemptResult> {
  const { duration } = node.attrs;
  if (duration === undefined) return failed("The wait has no duration.");
  if (!run.state.isDryRun) await sleepUntil(Date.parse(progress.startedAt) + duration, signal);
  return { status: "succeeded" };
}

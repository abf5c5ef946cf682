import { notice } from "@fabro/protocol";
import { setAwakeTimeout, withChildController } from "@fabro/system";
import { holds, parseCondition } from "@fabro/workflow/runtime";
import { type AttemptResult, failed, RunFailure, runFailureFor } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { clockOf } from "../walk/stage-clock.ts";
import { stopLane } from "../walk/stop-lane.ts";

const DEFAULT_POLL_MS = 45_000;
const DEFAULT_MAX_CYCLES = 1000;

/** The abort reason with which a manager stage stops its child workflow. It carries the stage's result. */
class StopChild {
  readonly result: AttemptResult;

  constructor(result: AttemptResult) {
    this.result = result;
  }
}

/** Runs the child's graph as a lane of this run, on a copy of the context. */
export function runChildWorkflow(stage: StageContext): Promise<AttemptResult> {
  const { run, node, progress, reporter } = stage;
  const { child } = progress;
  if (!child) return Promise.resolve(failed("The stage names no child workflow."));
  if (run.state.isDryRun)
    return Promise.resolve({ status: "succeeded", notes: "Dry run: the child workflow was not run." });

  return withChildController([stage.signal], async (controller) => {
    const stopPolling = poll(stage, (result) => controller.abort(new StopChild(result)));
    try {
      const ending = await run.walk(child, controller.signal);
      if (ending.at === "failure" && ending.isError)
        throw Object.assign(runFailureFor(ending.failure), { isError: true });
      if (ending.at === "failure")
        return failed(`The child workflow failed. ${ending.failure.message}`, ending.failure.failure_class);
      for (const gate of ending.skippedGates ?? [])
        reporter.emit(notice("warn", "goal_gate_not_run", `The goal gate "${gate}" never ran.`));
      return { status: ending.skippedGates?.length ? "partially_succeeded" : "succeeded" };
    } catch (error) {
      // Hitting the child's own limits fails only this stage. A provider error or the run's end is rethrown.
      const isOwn =
        !stage.signal.aborted && (error instanceof StopChild || (error instanceof RunFailure && !error.isError));
      if (!isOwn) throw error;
      stopLane(run, child, `Its manager, "${node.id}", stopped the child workflow.`);
      return error instanceof StopChild ? error.result : failed(`The child workflow failed. ${error.message}`);
    } finally {
      stopPolling();
    }
  });
}

/** Tests the stop condition on the child's context at each poll. Gives up after the last cycle or the timeout. */
function poll(stage: StageContext, decide: (result: AttemptResult) => void): () => void {
  const {
    "manager.stop_condition": text,
    "manager.max_cycles": cycles,
    "manager.poll_interval": interval,
    timeout,
  } = stage.node.attrs;
  const condition = text === undefined ? undefined : parseCondition(text);
  const intervalMs = Math.max(1, interval ?? DEFAULT_POLL_MS);
  const maxCycles = cycles || DEFAULT_MAX_CYCLES;
  const limitMs = Math.min(maxCycles * intervalMs, timeout || Number.POSITIVE_INFINITY);
  const test = (): void => {
    if (condition && holds(condition, (key) => stage.progress.child?.context.get(key)))
      decide({ status: "succeeded", notes: "Its stop condition held." });
  };
  const giveUp = (): void => {
    test();
    decide(
      limitMs === timeout
        ? { ...failed("The child workflow timed out.", "transient_infra"), retry: "error" }
        : failed(`The child workflow used up its ${maxCycles} cycles.`, "budget_exhausted"),
    );
  };
  const polling = setInterval(test, Math.min(intervalMs, 2 ** 31 - 1));
  const stopClock = setAwakeTimeout(limitMs, giveUp, clockOf(stage, limitMs));
  return () => {
    clearInterval(polling);
    stopClock();
  };
}

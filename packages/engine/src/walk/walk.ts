import { setImmediate as nextTurn } from "node:timers/promises";
import { afterCheckpoint, afterStage, onEdge } from "../hooks/lifecycle-hooks.ts";
import { atEnd, leaveStage } from "../routing/leave-stage.ts";
import type { Ending, RunContext } from "../run-context.ts";
import type { Lane } from "../state/lane.ts";
import { checkpoint } from "../workspace/checkpoints.ts";
import { refreshBeforeStage } from "../workspace/open-workspace.ts";
import { finishStage, retryStage, startStage } from "./run-stage.ts";

/**
 * Takes a lane to its end. Every step only emits an event, and the fold of that event moves the lane on,
 * so a first launch and a relaunch run the same code. Rejects with a RunFailure or the signal's reason.
 */
export async function walk(run: RunContext, lane: Lane, signal: AbortSignal): Promise<Ending> {
  for (;;) {
    signal.throwIfAborted();
    const { step } = lane;
    let ending: Ending | undefined;
    switch (step.at) {
      case "entering": {
        await onEdge(run, lane, step, signal);
        if (lane.step !== step) break;
        const isExit = run.graph.node(step.nodeId).kind === "exit";
        if (lane.stops.includes(step.nodeId) || (isExit && lane.kind === "branch")) return { at: "end" };
        if (lane.kind === "trunk") await checkpoint(run).then(() => afterCheckpoint(run, signal));
        ending = isExit ? atEnd(run, lane) : undefined;
        if (lane.step !== step || ending?.at === "failure") break;
        ending = undefined;
        // A loop of stages that never wait must still let steers and a cancel in.
        await nextTurn();
        await run.steering.whilePaused(signal);
        if (lane.kind === "trunk" && !isExit && run.graph.node(step.nodeId).kind !== "start") {
          await refreshBeforeStage(run);
          await run.steering.whilePaused(signal);
        }
        signal.throwIfAborted();
        startStage(run, lane, step.nodeId);
        break;
      }
      case "stage":
        await finishStage(run, lane, step.stage, signal);
        break;
      case "retrying":
        await afterStage(run, lane, step.stage, undefined, signal);
        await retryStage(run, lane, step, signal);
        break;
      case "routing":
        await afterStage(run, lane, step.stage, step.finished.result, signal);
        signal.throwIfAborted();
        ending = leaveStage(run, lane, step.finished, step.stage);
    }
    if (ending) return ending;
  }
}

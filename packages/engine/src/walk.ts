import { setImmediate as nextTurn } from "node:timers/promises";
import type { Lane, StageRecord } from "./position.ts";
import { RunFailure } from "./results.ts";
import { chooseRoute } from "./routing.ts";
import type { RunContext } from "./run-context.ts";
import { finishStage, scopeOf, startStage } from "./run-stage.ts";

/**
 * Takes a lane to its end. Every step only emits an event, and the fold of that event moves the lane on,
 * so there is nothing to tell a first launch from a relaunch. Rejects with a RunFailure or the signal's reason.
 */
export async function walk(run: RunContext, lane: Lane, signal: AbortSignal): Promise<void> {
  for (;;) {
    const { step } = lane;
    switch (step.at) {
      case "entering":
        // A loop of stages that never wait must still let steers and a cancel in.
        await nextTurn();
        await run.steering.whilePaused(signal);
        signal.throwIfAborted();
        startStage(run, step.nodeId);
        break;
      case "stage":
        await finishStage(run, lane, step.stage, signal);
        break;
      case "routing":
        signal.throwIfAborted();
        if (route(run, lane, step.finished) === "ended") return;
    }
  }
}

function route({ graph, reporter }: RunContext, lane: Lane, { id, nodeId, result }: StageRecord): "moved" | "ended" {
  const node = graph.node(nodeId);
  const edges = graph.outgoing(nodeId);
  const chosen = chooseRoute(node, edges, result, lane.context);
  if (chosen) {
    const { edge, reason } = chosen;
    const { status: stage_status, preferred_label, suggested_next_ids } = result;
    const { label, condition } = edge.attrs;
    const ends = { from_node: nodeId, to_node: edge.to };
    reporter.emit({
      ...scopeOf(node, id),
      event: "edge.selected",
      properties: {
        ...ends,
        reason,
        stage_status,
        is_jump: false,
        label,
        condition,
        preferred_label,
        suggested_next_ids,
      },
    });
    return "moved";
  }

  const { failure } = result;
  if (edges.length > 0 && !result.no_verdict) {
    const cause = failure ? ` ${failure.message}` : "";
    throw new RunFailure(`No edge from "${nodeId}" matches the outcome ${result.status}.${cause}`);
  }
  if (!failure) return "ended";
  const { failure_class: kind } = failure;
  const reason = kind === "transient_infra" || kind === "budget_exhausted" ? kind : "workflow_error";
  throw new RunFailure(`"${nodeId}" failed: ${failure.message}`, reason);
}

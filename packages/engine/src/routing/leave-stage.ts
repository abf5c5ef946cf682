import { type GraphEdge, type GraphNode, notice, type PropertiesOf } from "@fabro/protocol";
import { RunFailure } from "../results.ts";
import { type Ending, type RunContext, scopeOf } from "../run-context.ts";
import type { Lane, StageProgress, StageRecord } from "../state/lane.ts";
import { emitStart } from "../walk/run-stage.ts";
import { chooseRoute } from "./choose-route.ts";

const DEFAULT_MAX_SAME_FAILURES = 3;
function move(
  run: RunContext,
  lane: Lane,
  from: StageRecord,
  to: string,
  reason: PropertiesOf<"edge.selected">["reason"],
  edge?: GraphEdge,
): undefined {
  const { status: stage_status, preferred_label, suggested_next_ids } = from.result;
  const scope = scopeOf(lane, run.graph.node(from.nodeId), from.id);
  const ends = { from_node: from.nodeId, to_node: to };
  const along = edge && {
    label: edge.attrs.label,
    condition: edge.attrs.condition,
    edge_index: run.graph.outgoing(from.nodeId).indexOf(edge),
  };
  const properties = {
    ...ends,
    ...along,
    reason,
    stage_status,
    is_jump: reason === "jump",
    preferred_label,
    suggested_next_ids,
  };
  run.reporter.emit({ ...scope, event: "edge.selected", properties });
  if (edge?.attrs.loop_restart) run.reporter.emit({ ...scope, event: "loop.restart", properties: ends });
}

function checkBreaker({ graph }: RunContext, lane: Lane, { nodeId, result: { failure } }: StageRecord): void {
  if (lane.resumed || (failure?.failure_class !== "deterministic" && failure?.failure_class !== "structural")) return;
  const limit = graph.ownerOf(nodeId).attrs.loop_restart_signature_limit ?? DEFAULT_MAX_SAME_FAILURES;
  const count = lane.counts.signatures.get(failure.failure_signature ?? "") ?? 0;
  if (limit === 0 || count < limit) return;
  const hint = "Raise loop_restart_signature_limit to allow more.";
  throw new RunFailure(
    `"${nodeId}" failed in the same way ${count} times, so the failure breaker ended the run: ${failure.message} ${hint}`,
  );
}

/** Moves a lane on from a finished stage, or says how the lane ends. */
export function leaveStage(
  run: RunContext,
  lane: Lane,
  finished: StageRecord,
  stage: StageProgress,
): Ending | undefined {
  const { nodeId, result } = finished;
  const { failure } = result;
  if (result.stopped || (lane.resumed && result.no_verdict)) return void emitStart(run, lane, stage, true);
  checkBreaker(run, lane, finished);

  const node = run.graph.node(nodeId);
  const isFork = node.kind === "parallel";
  if (isFork && node.join !== undefined && !result.ends_route && stage.fanOut)
    return move(run, lane, finished, node.join, "jump");
  const edges = isFork ? [] : run.graph.outgoing(nodeId);
  const chosen = chooseRoute(node, edges, result, lane.context);
  if (chosen) {
    if (!chosen.edge.attrs.loop_restart || !failure || failure.failure_class === "transient_infra") {
      return move(run, lane, finished, chosen.edge.to, chosen.reason, chosen.edge);
    }
    if (lane.resumed) return move(run, lane, finished, nodeId, "jump");
    throw new RunFailure(
      `"${nodeId}" failed, and only a transient failure may take its loop_restart edge: ${failure.message}`,
    );
  }

  // A branch cannot jump to the graph's retry target, and redoing the work would not fix a provider error.
  const mayJump =
    failure && (!result.no_verdict || node.kind === "human") && (lane.kind !== "branch" || node.attrs.retry_target);
  const target = mayJump ? run.graph.retryTargetOf(nodeId) : undefined;
  if (target) return move(run, lane, finished, target.id, "jump");

  const isUnmatched = edges.length > 0 && !result.no_verdict && !result.ends_route;
  if (!failure && !isUnmatched) return lane.kind === "branch" ? { at: "end" } : atEnd(run, lane);
  if (isUnmatched && run.state.isDryRun) return takeUntriedEdge(run, lane, finished, edges);
  if (lane.resumed) return move(run, lane, finished, lastWorkNodeId(run, lane) ?? nodeId, "jump");
  const cause = isUnmatched
    ? `No edge from "${nodeId}" matches the outcome ${result.custom_outcome ?? result.status}.`
    : `"${nodeId}" failed:`;
  const message = `${cause} ${failure?.message ?? ""}`.trim();
  return {
    at: "failure",
    failure: { message, failure_class: failure?.failure_class ?? "deterministic" },
    isError: result.no_verdict === true,
  };
}

/** A dry run has no model or command to meet a condition. Taking the edges in turn gets it out of any loop. */
function takeUntriedEdge(run: RunContext, lane: Lane, finished: StageRecord, edges: readonly GraphEdge[]): undefined {
  const timesTaken = (edge: GraphEdge): number => lane.counts.edges.get(edge) ?? 0;
  const edge = edges.reduce((least, other) => (timesTaken(other) < timesTaken(least) ? other : least));
  const message = `No condition after "${finished.nodeId}" holds in a dry run, so it goes on to "${edge.to}" as if this one did: ${edge.attrs.condition}`;
  run.reporter.emit(notice("info", "dry_run_edge", message));
  return move(run, lane, finished, edge.to, "dry_run", edge);
}

/** Skips conditional nodes, which would only repeat the same outcome. */
function lastWorkNodeId({ graph }: RunContext, { history }: Lane): string | undefined {
  return history.findLast(({ nodeId }) => graph.node(nodeId).kind !== "conditional")?.nodeId;
}

/** Checks the goal gates as a workflow is about to end. Returns undefined if an unmet gate sent the lane back. */
export function atEnd(run: RunContext, lane: Lane): Ending | undefined {
  const { graph, state } = run;
  const here = lane.step.at === "entering" ? lane.step.nodeId : lane.step.stage.nodeId;
  const gates = graph.ownerOf(here).nodes.filter(({ attrs }) => attrs.goal_gate);
  const last = lane.step.at === "routing" ? lane.step.finished : lane.history.at(-1);
  const fail = (message: string): Ending => ({
    at: "failure",
    failure: { message, failure_class: "deterministic" },
    isError: false,
  });
  const sendBack = (to: GraphNode): undefined =>
    move(run, lane, last ?? { id: here, nodeId: here, result: { status: "succeeded" } }, to.id, "jump");

  const unmet = gates.find(({ id }) => state.outcomes.get(id)?.unmet);
  if (unmet) {
    const target = graph.retryTargetOf(unmet.id);
    if (target && target.kind !== "exit") return sendBack(target);
    return lane.resumed
      ? sendBack(unmet)
      : fail(`The goal gate "${unmet.id}" is unmet: ${state.outcomes.get(unmet.id)?.unmet}.`);
  }
  const skipped = gates.filter(({ id }) => !state.outcomes.has(id)).map(({ id }) => id);
  const lastWork = lane.history.findLast(({ nodeId }) => graph.node(nodeId).kind !== "exit");
  if (skipped.length === 0 || lastWork?.result.status !== "failed") return { at: "end", skippedGates: skipped };
  if (lane.resumed) return sendBack(graph.node(lastWorkNodeId(run, lane) ?? lastWork.nodeId));
  return fail(`The goal gate "${skipped.join('", "')}" never ran, and the last stage, "${lastWork.nodeId}", failed.`);
}

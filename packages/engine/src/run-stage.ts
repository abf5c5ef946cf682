import { msSince } from "@fabro/protocol/drafts";
import type { Scope, StageResult } from "@fabro/protocol/events";
import { labelOf } from "@fabro/protocol/graph";
import { stageId } from "@fabro/protocol/ids";
import { withScope } from "@fabro/protocol/reporter";
import type { GraphNode, NodeKind } from "@fabro/protocol/spec";
import type { Lane, StageProgress } from "./position.ts";
import { noVerdict, RunFailure } from "./results.ts";
import type { RunContext, StageContext } from "./run-context.ts";
import { runCommandStage } from "./stages/command.ts";
import { runGate } from "./stages/gate.ts";
import { runModelStage } from "./stages/model-stage.ts";

const DEFAULT_MAX_VISITS = 500;

const pass = async (): Promise<StageResult> => ({ status: "succeeded" });

/** Each carries on from `progress`, and rejects with the signal's reason once it aborts. */
const HANDLERS: Record<NodeKind, (stage: StageContext) => Promise<StageResult>> = {
  start: pass,
  exit: pass,
  agent: runModelStage,
  prompt: runModelStage,
  command: runCommandStage,
  human: runGate,
};

export function scopeOf(node: GraphNode, id: string): Scope {
  return { node_id: node.id, node_label: labelOf(node), stage_id: id };
}

export function startStage({ graph, spec, position, reporter }: RunContext, nodeId: string): void {
  const node = graph.node(nodeId);
  const visit = (position.visits.get(nodeId) ?? 0) + 1;
  const limit = node.attrs.max_visits || spec.graph.attrs.max_node_visits || DEFAULT_MAX_VISITS;
  if (visit > limit) {
    throw new RunFailure(`"${nodeId}" reached its visit limit of ${limit}. Raise max_visits if the loop needs more.`);
  }
  reporter.emit({
    ...scopeOf(node, stageId(nodeId, visit)),
    event: "stage.started",
    properties: { index: position.stageCount, handler_type: node.kind, attempt: 1, max_attempts: 1 },
  });
}

export async function finishStage(
  run: RunContext,
  lane: Lane,
  progress: StageProgress,
  signal: AbortSignal,
): Promise<void> {
  const node = run.graph.node(progress.nodeId);
  const scope = scopeOf(node, progress.id);
  const reporter = withScope(run.reporter, scope);
  const report = (result: StageResult): void => {
    const { index, attempt, startedAt } = progress;
    const properties = { ...result, index, attempt, max_attempts: 1, duration_ms: msSince(startedAt) };
    if (result.status === "failed")
      reporter.emit({ event: "stage.failed", properties: { ...properties, will_retry: false } });
    else reporter.emit({ event: "stage.completed", properties });
  };
  try {
    report(await HANDLERS[node.kind]({ run, lane, node, progress, scope, reporter, signal }));
  } catch (error) {
    if (error instanceof RunFailure) report(noVerdict(error.message, signal.aborted ? "canceled" : "deterministic"));
    throw error;
  }
}

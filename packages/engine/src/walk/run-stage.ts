import { type GraphNode, msSince, type NodeKind, type StageResult, stageId, withScope } from "@fabro/protocol";
import { sleepUntil } from "@fabro/system";
import { beforeStage } from "../hooks/lifecycle-hooks.ts";
import { type AttemptResult, RunFailure } from "../results.ts";
import { retryDelayMs, retryPolicyOf, settle } from "../routing/failure-policy.ts";
import { type RunContext, type StageContext, scopeOf } from "../run-context.ts";
import { runChildWorkflow } from "../stages/child-workflow.ts";
import { runCommandStage } from "../stages/command.ts";
import { runFanIn } from "../stages/fan-in.ts";
import { runFanOut } from "../stages/fan-out.ts";
import { runGate } from "../stages/gate.ts";
import { runModelStage } from "../stages/model-stage.ts";
import { runConditional, runNoOp, runWait } from "../stages/simple.ts";
import type { Lane, StageProgress } from "../state/lane.ts";
import { withSnapshots } from "../undo/recorders.ts";

const DEFAULT_MAX_VISITS = 500;
const DRY_RUN_MAX_VISITS = 10;

/** Each handler continues from `progress`, and rejects with the signal's reason on abort. */
const HANDLERS: Record<NodeKind, (stage: StageContext) => Promise<AttemptResult>> = {
  start: runNoOp,
  exit: runNoOp,
  agent: (stage) => withSnapshots(stage, () => runModelStage(stage)),
  prompt: (stage) => withSnapshots(stage, () => runModelStage(stage)),
  command: (stage) => withSnapshots(stage, () => runCommandStage(stage)),
  human: runGate,
  conditional: runConditional,
  wait: runWait,
  parallel: runFanOut,
  "parallel.fan_in": runFanIn,
  "stack.manager_loop": runChildWorkflow,
};

function attemptsOf({ graph }: RunContext, node: GraphNode): number {
  return retryPolicyOf(node, graph.ownerOf(node.id)).attempts;
}

export function emitStart(
  run: RunContext,
  lane: Lane,
  stage: Pick<StageProgress, "id" | "nodeId" | "index" | "attempt">,
  resumed?: true,
): void {
  const node = run.graph.node(stage.nodeId);
  const properties = {
    index: stage.index,
    handler_type: node.kind,
    attempt: stage.attempt,
    max_attempts: attemptsOf(run, node),
    resumed,
  };
  run.reporter.emit({ ...scopeOf(lane, node, stage.id), event: "stage.started", properties });
}

export function startStage(run: RunContext, lane: Lane, nodeId: string): void {
  const { graph, state } = run;
  const fallback = state.isDryRun ? DRY_RUN_MAX_VISITS : DEFAULT_MAX_VISITS;
  const limit = graph.node(nodeId).attrs.max_visits || graph.ownerOf(nodeId).attrs.max_node_visits || fallback;
  if ((lane.counts.entries.get(nodeId) ?? 0) >= limit && !lane.resumed) {
    throw new RunFailure(`"${nodeId}" reached its visit limit of ${limit}. Raise max_visits if the loop needs more.`);
  }
  const id = stageId(nodeId, (state.visits.get(nodeId) ?? 0) + 1);
  emitStart(run, lane, { id, nodeId, index: state.stageCount, attempt: 1 });
}

/** Waits for the retry delay, then starts the next attempt. A relaunch waits only for the remaining time. */
export async function retryStage(
  run: RunContext,
  lane: Lane,
  step: { stage: StageProgress; until?: number },
  signal: AbortSignal,
): Promise<void> {
  const { id, nodeId, index, attempt } = step.stage;
  const node = run.graph.node(nodeId);
  if (step.until === undefined) {
    const delay_ms = retryDelayMs(node, run.graph.ownerOf(nodeId), attempt);
    const properties = { index, attempt, max_attempts: attemptsOf(run, node), delay_ms };
    run.reporter.emit({ ...scopeOf(lane, node, id), event: "stage.retrying", properties });
  }
  await sleepUntil(step.until ?? 0, signal);
  await run.steering.whilePaused(signal);
  emitStart(run, lane, { id, nodeId, index, attempt: attempt + 1 });
}

export async function finishStage(
  run: RunContext,
  lane: Lane,
  progress: StageProgress,
  signal: AbortSignal,
): Promise<void> {
  const node = run.graph.node(progress.nodeId);
  const scope = scopeOf(lane, node, progress.id);
  const stage = { run, lane, node, progress, scope, reporter: withScope(run.reporter, scope), signal };
  const attempted = (await beforeStage(run, lane, progress, signal)) ?? (await HANDLERS[node.kind](stage));

  const { index, attempt, startedAt } = progress;
  const max_attempts = attemptsOf(run, node);
  const will_retry = attempted.retry !== undefined && attempt < max_attempts;
  const result: StageResult = will_retry ? { status: "failed", failure: attempted.failure } : settle(stage, attempted);
  const properties = { ...result, index, attempt, max_attempts, duration_ms: msSince(startedAt) };
  // A conditional node passes a failure on, but has not itself failed.
  if (result.status !== "failed" || node.kind === "conditional")
    stage.reporter.emit({ event: "stage.completed", properties });
  else stage.reporter.emit({ event: "stage.failed", properties: { ...properties, will_retry } });
}

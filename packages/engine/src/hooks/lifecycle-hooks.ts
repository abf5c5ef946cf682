import { type HookEvent, labelOf, workingDirectoryOf } from "@fabro/protocol";
import { type AttemptResult, RunFailure } from "../results.ts";
import { retryPolicyOf } from "../routing/failure-policy.ts";
import { type RunContext, scopeOf } from "../run-context.ts";
import type { Lane, StageProgress, StageRecord, Step } from "../state/lane.ts";
import { fireHooks, type HookTrigger } from "./fire.ts";

/** A block is an error, not a failed result, so no fan-out or parent workflow may route around it. */
const blocked = (reason = ""): RunFailure => Object.assign(new RunFailure(reason), { isError: true });

/** Like `fireHooks`, but throws a RunFailure if a hook blocks. */
export async function fireOrFail(
  run: RunContext,
  trigger: HookTrigger,
  signal: AbortSignal,
): ReturnType<typeof fireHooks> {
  const decided = await fireHooks(run, trigger, signal);
  if (decided.decision === "block") throw blocked(decided.reason);
  return decided;
}

/** Undefined if the run has no hooks, and for start and exit nodes, which do no work. */
function stageTrigger(
  run: RunContext,
  lane: Lane,
  { id, nodeId, attempt }: StageProgress,
): Omit<HookTrigger, "event"> | undefined {
  const node = run.graph.node(nodeId);
  if (!run.spec.settings.hooks?.length || node.kind === "start" || node.kind === "exit") return undefined;
  const { attempts: max_attempts } = retryPolicyOf(node, run.graph.ownerOf(nodeId));
  const cwd = workingDirectoryOf(run.spec, lane.directory);
  const input = { node_id: nodeId, node_label: labelOf(node), handler_type: node.kind, cwd, attempt, max_attempts };
  return { occasion: `${id}#${attempt}`, input, scope: scopeOf(lane, node, id), directory: lane.directory };
}

/** Returns the stage's result if a hook skips the stage. */
export async function beforeStage(
  run: RunContext,
  lane: Lane,
  stage: StageProgress,
  signal: AbortSignal,
): Promise<AttemptResult | undefined> {
  const trigger = stageTrigger(run, lane, stage);
  if (!trigger) return undefined;
  const { decision, reason } = await fireOrFail(run, { ...trigger, event: "stage_start" }, signal);
  if (decision === "skip") return { status: "skipped", notes: `A hook skipped it. ${reason ?? ""}`.trim() };
  if (trigger.input?.handler_type === "parallel") await fireHooks(run, { ...trigger, event: "parallel_start" }, signal);
  return undefined;
}

/** `result` is undefined when the stage is about to be retried. */
export async function afterStage(
  run: RunContext,
  lane: Lane,
  stage: StageProgress,
  result: StageRecord["result"] | undefined,
  signal: AbortSignal,
): Promise<void> {
  const trigger = stageTrigger(run, lane, stage);
  if (!trigger || result?.stopped) return;
  const hasFailed = result?.status === "failed" && trigger.input?.handler_type !== "conditional";
  const ending = hasFailed ? "stage_failed" : "stage_complete";
  const events: HookEvent[] = [
    ...(stage.fanOut ? (["parallel_complete"] as const) : []),
    result ? ending : "stage_retrying",
  ];
  const input = { ...trigger.input, status: result?.status, failure_reason: result?.failure?.message };
  for (const event of events)
    await fireHooks(run, { ...trigger, event, input, occasion: `${trigger.occasion}#${stage.resumes}` }, signal);
}

/** Fires the `edge_selected` hooks. If one overrides the edge, the lane moves to the node that it names. */
export async function onEdge(
  run: RunContext,
  lane: Lane,
  { from, nodeId, via }: Extract<Step, { at: "entering" }>,
  signal: AbortSignal,
): Promise<void> {
  if (!from) return;
  const { node_id: edge_from = "", stage_id } = from;
  const input = { edge_from, edge_to: nodeId, edge_label: via.label };
  const trigger = {
    event: "edge_selected",
    occasion: `${stage_id}>${nodeId}`,
    input,
    scope: from,
    directory: lane.directory,
  } as const;
  const { decision, edge_to = "" } = await fireOrFail(run, trigger, signal);
  if (decision !== "override") return;
  const target = [lane.prefix + edge_to, edge_to].find(
    (id) => run.graph.find(id) && run.graph.ownerOf(id) === run.graph.ownerOf(edge_from),
  );
  if (target === undefined) throw blocked(`A hook sent the run to "${edge_to}", which is not a node of this workflow.`);
  const stage_status = run.state.outcomes.get(edge_from)?.status ?? "succeeded";
  const properties = {
    from_node: edge_from,
    to_node: target,
    reason: "jump",
    stage_status,
    is_jump: true,
    by_hook: true,
  } as const;
  run.reporter.emit({ ...from, event: "edge.selected", properties });
}

export async function afterCheckpoint(run: RunContext, signal: AbortSignal, isAtEnd = false): Promise<void> {
  const { checkpoints, checkpointed: node_id } = run.state;
  if (node_id !== undefined)
    await fireHooks(
      run,
      { event: "checkpoint_saved", occasion: String(checkpoints), input: { node_id }, isAtEnd },
      signal,
    );
}

/** Call this before the run's terminal event, since no event may follow that one. */
export async function atRunEnd(
  run: RunContext,
  failure_reason: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  await afterCheckpoint(run, signal, true);
  await fireHooks(
    run,
    { event: failure_reason === undefined ? "run_complete" : "run_failed", input: { failure_reason }, isAtEnd: true },
    signal,
  );
  await fireHooks(run, { event: "sandbox_cleanup", isAtEnd: true }, signal);
}

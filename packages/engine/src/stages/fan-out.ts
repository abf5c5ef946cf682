import { type BranchResult, labelOf, msSince, notice, type Scope } from "@fabro/protocol";
import { withChildController } from "@fabro/system";
import { type AttemptResult, failed, isSuccess, RunFailure, runFailureFor } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import type { Branch } from "../state/lane.ts";
import { itemsOf, joinedBranches, lastStageOf } from "../state/sub-lanes.ts";
import { stopLane } from "../walk/stop-lane.ts";
import { removeBranchContainer, startContainer } from "../workspace/sandbox.ts";
import { bestOf, Isolation } from "./isolation.ts";

const DEFAULT_MAX_PARALLEL = 4;
const MAX_ITEMS = 1000;
const RACE_LOST = new Error("Another branch succeeded first.");

const limitOf = ({ node }: StageContext): number => node.attrs.max_parallel || DEFAULT_MAX_PARALLEL;
const isRace = ({ node }: StageContext): boolean => node.attrs.join_policy === "first_success";
const hasWinner = (stage: StageContext, branches: readonly Branch[]): boolean =>
  isRace(stage) && branches.some(({ result }) => result?.status === "succeeded");

/** Runs each branch, a whole path, up to the join. */
export async function runFanOut(stage: StageContext): Promise<AttemptResult> {
  const { run, node, progress } = stage;
  const refusal = progress.fanOut ? undefined : await begin(stage);
  const { fanOut } = progress;
  if (!fanOut) return refusal ?? failed("The fan-out did not start.");
  const { branches, baseSha } = fanOut;
  const isolation = baseSha === undefined ? undefined : Isolation.of(stage);

  if (!fanOut.completed) {
    await runBranches(stage, branches, isolation);
    // An error says nothing about a branch's work. The rest have finished, so a resume reruns only those in error.
    const error = hasWinner(stage, branches) ? undefined : branches.find(({ result }) => result?.error)?.result?.error;
    if (error) throw Object.assign(runFailureFor(error), { isError: true });
    for (const [index, branch] of branches.entries()) {
      if (branch.result && !branch.result.error) continue;
      stopLane(run, branch.lane, RACE_LOST.message);
      if (branch.startedAt) emitResult(stage, branch, { index, status: "skipped" });
    }
  }

  const joined = joinedBranches(branches, node.attrs.for_each !== undefined);
  const successes = joined.filter(({ status }) => isSuccess(status)).length;
  const failures = joined.filter(({ status }) => status === "failed").length;
  if (!fanOut.completed) {
    if (baseSha) await isolation?.publish(baseSha, joined);
    if (!isolation) warnOfSharedEdits(stage, branches);
    const results = joined.map(({ id, index, status, head_sha, item_label }) => ({
      id,
      index,
      status,
      head_sha,
      item_label,
    }));
    const properties = {
      visit: progress.visit,
      duration_ms: msSince(progress.startedAt),
      success_count: successes,
      failure_count: failures,
      results,
    };
    stage.reporter.emit({ event: "parallel.completed", parallel_group_id: progress.id, properties });
  }
  const winner = successes > 0 ? bestOf(joined)?.head_sha : undefined;
  if (winner) await isolation?.adopt(winner);
  for (const [index, { result, lane }] of branches.entries()) {
    if (isolation) await removeBranchContainer(run, lane.directory);
    await isolation?.remove(index, isSuccess(result?.status));
  }

  if (isRace(stage) && branches.length > 0)
    return hasWinner(stage, branches) ? { status: "succeeded" } : failed("No branch succeeded.");
  if (failures > 0 && failures === joined.length) return failed("Every branch failed.");
  return {
    status: joined.every(({ status }) => status === "succeeded" || status === "skipped")
      ? "succeeded"
      : "partially_succeeded",
  };
}

/** Returns a failed result if the fan-out cannot start. */
async function begin(stage: StageContext): Promise<AttemptResult | undefined> {
  const { run, lane, node, progress, reporter } = stage;
  const { for_each: key, isolate, join_policy = "wait_all" } = node.attrs;
  const branch_count =
    key === undefined ? run.graph.outgoing(node.id).length : itemsOf(node, lane, run.state.isDryRun)?.length;
  if (branch_count === undefined) return failed(`for_each names ${key}, which is not a list in the context.`);
  if (key !== undefined && branch_count > MAX_ITEMS)
    return failed(`${key} has ${branch_count} items, and the limit is ${MAX_ITEMS}.`);
  const wantsIsolation = (isolate ?? isRace(stage)) && !run.state.isDryRun;
  const base_sha = wantsIsolation ? await Isolation.of(stage)?.snapshot() : undefined;
  if (wantsIsolation && base_sha === undefined) {
    reporter.emit(
      notice(
        "warn",
        "branches_not_isolated",
        `The run works in place, so the branches of "${node.id}" share its files.`,
      ),
    );
  }
  const properties = { visit: progress.visit, branch_count, join_policy, max_parallel: limitOf(stage), base_sha };
  reporter.emit({ event: "parallel.started", parallel_group_id: progress.id, properties });
  return undefined;
}

/** Settles only after every branch has stopped, even when it rejects. */
function runBranches(
  stage: StageContext,
  branches: readonly Branch[],
  isolation: Isolation | undefined,
): Promise<void> {
  return withChildController([stage.signal], async (controller) => {
    const waiting = hasWinner(stage, branches) ? [] : [...branches.entries()].filter(([, { result }]) => !result);
    const work = async (): Promise<void> => {
      for (let next = waiting.shift(); next && !controller.signal.aborted; next = waiting.shift()) {
        await runBranch(stage, next[1], next[0], isolation, controller.signal);
        if (hasWinner(stage, [next[1]])) controller.abort(RACE_LOST);
      }
    };
    await Promise.all(
      Array.from({ length: Math.min(limitOf(stage), waiting.length) }, () =>
        work().catch((error: unknown) => controller.abort(error)),
      ),
    );
    stage.signal.throwIfAborted();
    if (controller.signal.reason !== RACE_LOST) controller.signal.throwIfAborted();
  });
}

async function runBranch(
  stage: StageContext,
  branch: Branch,
  index: number,
  isolation: Isolation | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { run, progress } = stage;
  const { lane } = branch;
  if (!branch.startedAt || branch.lacksWorkingTree) {
    const directory = await isolation?.create(index, progress.fanOut?.baseSha ?? "", branch.lacksWorkingTree);
    run.reporter.emit({
      ...scopeOfBranch(stage, branch),
      event: "parallel.branch.started",
      properties: { index, directory },
    });
  }
  if (isolation) await startContainer(run, signal, lane.directory);
  const ending = await run.walk(lane, signal).catch((error: unknown) => {
    if (!(error instanceof RunFailure && error.isError)) throw error;
    // A fan-out or child inside this branch met a provider's error.
    stopLane(run, lane, error.message);
    return {
      at: "failure",
      isError: true,
      failure: { message: error.message, failure_class: "deterministic" },
    } as const;
  });
  if (isolation) await removeBranchContainer(run, lane.directory);
  if (ending.at === "failure" && ending.isError)
    return emitResult(stage, branch, { index, status: "failed", error: ending.failure });
  const head_sha = await isolation?.capture(index);
  signal.throwIfAborted();
  emitResult(stage, branch, {
    index,
    head_sha,
    status: ending.at === "failure" ? "failed" : (lastStageOf(lane)?.result.status ?? "succeeded"),
  });
}

function scopeOfBranch({ run }: StageContext, { lane, firstNodeId }: Branch): Scope {
  return { ...lane.scope, node_id: firstNodeId, node_label: labelOf(run.graph.node(firstNodeId)) };
}

function emitResult(stage: StageContext, branch: Branch, result: Omit<BranchResult, "duration_ms">): void {
  const properties = { ...result, duration_ms: msSince(branch.startedAt ?? stage.progress.startedAt) };
  stage.run.reporter.emit({ ...scopeOfBranch(stage, branch), event: "parallel.branch.completed", properties });
}

/** Only the file tools say who wrote what, so two commands that change one file go unnoticed. */
function warnOfSharedEdits({ reporter }: StageContext, branches: readonly Branch[]): void {
  const writers = new Map<string, string[]>();
  for (const { lane, firstNodeId } of branches)
    for (const path of lane.filesWritten) writers.set(path, [...(writers.get(path) ?? []), firstNodeId]);
  for (const [path, names] of [...writers].filter(([, { length }]) => length > 1).slice(0, 20)) {
    const message = `${names.length} parallel branches (${[...new Set(names)].join(", ")}) edited ${path}, and may have overwritten each other.`;
    reporter.emit(notice("warn", "parallel_edit_overlap", message));
  }
}

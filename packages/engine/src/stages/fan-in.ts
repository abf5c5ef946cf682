import { type AttemptResult, failed, isSuccess, noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import type { JoinedBranch } from "../state/lane.ts";
import { bestOf, Isolation } from "./isolation.ts";
import { runModelStage } from "./model-stage.ts";
import { askWhichBranch } from "./select-branch.ts";

/** The branch that a reply names first. */
function namedIn(reply: string, branches: readonly JoinedBranch[]): JoinedBranch | undefined {
  const firstMention = ({ id, item_label = id }: JoinedBranch): number =>
    reply.search(new RegExp(`(?<!\\w)${item_label.replace(/\W/g, "\\$&")}(?!\\w)`));
  return branches.filter((branch) => firstMention(branch) !== -1).sort((a, b) => firstMention(a) - firstMention(b))[0];
}

/** A fan-in's outcome is never better than its fan-out's, whatever its model says. */
function outcomeOfFork({ run, lane }: StageContext, own: AttemptResult): Partial<AttemptResult> {
  const fork = lane.history.findLast(({ nodeId }) => run.graph.node(nodeId).kind === "parallel")?.result;
  if (!fork || own.status !== "succeeded") return {};
  return { status: fork.status, failure: fork.failure && { ...fork.failure, failure_signature: undefined } };
}

/** Ranks the joined branches. With a prompt, a model summarizes them and picks the isolated branch to keep, unless a person does. */
export async function runFanIn(stage: StageContext): Promise<AttemptResult> {
  const branches = stage.lane.joined;
  if (!branches) return failed("No fan-out came before this fan-in.");
  const usable = branches.filter(({ status }) => isSuccess(status));
  if (usable.length === 0 && branches.some(({ status }) => status === "failed")) return failed("Every branch failed.");

  const result: AttemptResult =
    stage.node.attrs.prompt === undefined ? { status: "succeeded" } : await runModelStage(stage);
  const ranked = bestOf(branches);
  const asks = stage.node.attrs.select === "human" && usable.length > 1 && !result.failure;
  const best = asks
    ? await askWhichBranch(stage, usable, result.response)
    : ((ranked?.head_sha ? namedIn(result.response ?? "", usable) : undefined) ?? ranked);
  if (asks && !best) return noVerdict("The question was closed without an answer.", "canceled");
  if (best?.head_sha && best !== ranked) await Isolation.of(stage)?.adopt(best.head_sha);
  const keys = best && {
    "parallel.fan_in.best_id": best.id,
    "parallel.fan_in.best_outcome": best.status,
    "parallel.fan_in.best_head_sha": best.head_sha ?? "",
  };
  return { ...result, ...outcomeOfFork(stage, result), context_updates: { ...keys, ...result.context_updates } };
}

import { msSince } from "@fabro/protocol";
import { noVerdict } from "../results.ts";
import { retryPolicyOf } from "../routing/failure-policy.ts";
import { type RunContext, scopeOf } from "../run-context.ts";
import { type Lane, lanesInside } from "../state/lane.ts";

/** Journals as stopped the current stage of an aborted lane, and every stage nested inside that stage. */
export function stopLane(run: RunContext, lane: Lane, why: string): void {
  const { step } = lane;
  if (step.at !== "stage" && step.at !== "retrying") return;
  const { id, nodeId, index, attempt, startedAt } = step.stage;
  for (const inner of lanesInside(step.stage)) stopLane(run, inner, why);
  run.steering.detach(id);
  const node = run.graph.node(nodeId);
  const max_attempts = retryPolicyOf(node, run.graph.ownerOf(nodeId)).attempts;
  run.reporter.emit({
    ...scopeOf(lane, node, id),
    event: "stage.failed",
    properties: {
      ...noVerdict(why, "canceled"),
      stopped: true,
      will_retry: false,
      index,
      attempt,
      max_attempts,
      duration_ms: msSince(startedAt),
    },
  });
}

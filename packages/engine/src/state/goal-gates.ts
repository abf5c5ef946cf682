import type { GraphNode } from "@fabro/protocol";
import { holds, parseCondition } from "@fabro/workflow/runtime";
import { isSuccess } from "../results.ts";
import type { Lane, StageRecord } from "./lane.ts";

/** Why a goal gate's stage, which has just finished, did not meet it. Undefined if it did, or is no gate. */
export function whyUnmet(
  { attrs: { goal_gate: gate } }: GraphNode,
  { status, custom_outcome }: StageRecord["result"],
  { context }: Lane,
  isDryRun: boolean,
): string | undefined {
  const outcome = `its last outcome was ${custom_outcome ?? status}`;
  // Without a model, a condition on what the model says could never hold.
  if (typeof gate !== "string" || isDryRun) return gate && !isSuccess(status) ? outcome : undefined;
  return holds(parseCondition(gate), (key) => context.get(key)) ? undefined : `it needs ${gate}, and ${outcome}`;
}

import { type Style, stageMarkAndText } from "@fabro/format";
import type { RunState, StageState } from "@fabro/protocol";

export interface NodeStatus {
  /** The visit that the node stands for. */
  stage: StageState;
  tone: Style | undefined;
  visits: number;
  /** How many of the branches that it runs in, or that it starts, have failed. */
  failures: number;
}

/** By node. One that runs in several branches, as under `for_each`, is as well as the worst of them. */
export function nodeStatuses(state: RunState): Map<string, NodeStatus> {
  const visits = new Map<string, StageState[]>();
  for (const stage of state.stages.values()) visits.get(stage.nodeId)?.push(stage) ?? visits.set(stage.nodeId, [stage]);
  const statusOf = (stages: StageState[]): NodeStatus => {
    const last = stages.at(-1) as StageState;
    const siblings = stages.filter(({ scope }) => scope.parallel_group_id === last.scope.parallel_group_id);
    const latest = [...new Map(siblings.map((stage) => [stage.scope.parallel_branch_id, stage])).values()];
    const failed = latest.filter(({ status }) => status === "failed");
    const stage = latest.find((each) => state.activeStages.has(each)) ?? failed[0] ?? last;
    const branches = state.fanOuts.get(last.id)?.branches ?? [];
    const failures =
      latest.length > 1 ? failed.length : branches.filter(({ result }) => result?.status === "failed").length;
    const [, tone] = stageMarkAndText(stage, state, undefined).mark;
    return { stage, tone: failures > 0 && tone === "green" ? "yellow" : tone, visits: stages.length, failures };
  };
  return new Map([...visits].map(([nodeId, stages]) => [nodeId, statusOf(stages)]));
}

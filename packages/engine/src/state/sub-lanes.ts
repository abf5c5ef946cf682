import type { Graph, GraphEdge, GraphIndex, GraphNode } from "@fabro/protocol";
import { branchId, excerpt, startOf } from "@fabro/protocol";
import { asText, lookUp } from "@fabro/workflow/runtime";
import { isObject } from "../routing/json-objects.ts";
import { graphKeys } from "./context.ts";
import { type Branch, type JoinedBranch, type Lane, newCounts, newLane, type StageProgress } from "./lane.ts";

/** A preamble lists fewer than this, so a branch needs no more of the history before it. */
const MAX_INHERITED_STAGES = 64;

/** The context's list that `for_each` names, if any. A dry run has no real values, so it gets one example item. */
export function itemsOf({ attrs }: GraphNode, { context }: Lane, isDryRun: boolean): unknown[] | undefined {
  const value = lookUp(attrs.for_each?.trim() ?? "", (key) => context.get(key));
  if (Array.isArray(value)) return value;
  return isDryRun ? ["an example item"] : undefined;
}

function labelOfItem(value: unknown, index: number): string {
  const label = isObject(value) ? (value.name ?? value.label ?? value.id ?? index) : value;
  return excerpt(asText(label), 80);
}

function inherited({
  context,
  history,
  lastReply,
  answeredGates,
  decisions,
  joined,
  directory,
  item,
}: Lane): Partial<Lane> & Pick<Lane, "context"> {
  return {
    context: new Map(context),
    history: history.slice(-MAX_INHERITED_STAGES),
    lastReply,
    answeredGates: [...answeredGates],
    decisions,
    joined,
    directory,
    item,
  };
}

export function branchesOf(
  fork: GraphNode,
  stageId: string,
  edges: readonly GraphEdge[],
  parent: Lane,
  isDryRun: boolean,
): Branch[] {
  const items = fork.attrs.for_each === undefined ? undefined : (itemsOf(fork, parent, isDryRun) ?? []);
  const starts = items ? items.flatMap(() => edges.slice(0, 1)) : edges;
  return starts.map(({ to, attrs }, index) => {
    const id = branchId(stageId, index);
    const lane = newLane(to, {
      ...inherited(parent),
      ...(items && { item: { value: items[index], label: labelOfItem(items[index], index) } }),
      kind: "branch",
      scope: { parallel_group_id: stageId, parallel_branch_id: id, lane_id: id },
      prefix: parent.prefix,
      stops: [...parent.stops, fork.id, ...(fork.join === undefined ? [] : [fork.join])],
      step: { at: "entering", nodeId: to, via: attrs },
      counts: items ? newCounts() : parent.counts,
    });
    return { lane, firstNodeId: to };
  });
}

export function childLaneOf(node: GraphNode, child: Graph, stageId: string, parent: Lane): Lane {
  const lane = newLane(startOf(child)?.id ?? "", {
    ...inherited(parent),
    kind: "child",
    scope: { ...parent.scope, lane_id: stageId },
    prefix: `${node.id}.`,
  });
  for (const [key, value] of graphKeys(child, child.attrs.goal ?? "")) lane.context.set(key, value);
  return lane;
}

/** Undefined for a branch that has run no stage of its own. */
export function lastStageOf({ step, history, updates }: Lane): JoinedBranch["last"] {
  if (step.at === "routing") return step.finished;
  return updates.size > 0 ? history.at(-1) : undefined;
}

export function joinedBranches(branches: readonly Branch[], isForEach: boolean): JoinedBranch[] {
  return branches.map(({ lane, firstNodeId, result }, index) => ({
    ...(result ?? { index, status: "skipped", duration_ms: 0 }),
    id: firstNodeId.slice(lane.prefix.length),
    item_label: isForEach ? lane.item?.label : undefined,
    last: lastStageOf(lane),
    reply: lane.updates.has("last_stage") ? lane.lastReply?.result.response : undefined,
  }));
}

/** The nodes that only the losing branches of a race reach. Goal gates among them count as met. */
export function losingBranchNodes(graph: GraphIndex, { nodeId, fanOut }: StageProgress): string[] {
  const winner = fanOut?.branches.find(({ result }) => result?.status === "succeeded");
  if (!fanOut || !winner || graph.node(nodeId).attrs.join_policy !== "first_success") return [];
  const nodesOf = ({ firstNodeId, lane }: Branch): string[] => {
    const reached = new Set([firstNodeId]);
    for (const id of reached)
      for (const { to } of graph.outgoing(id)) if (!lane.stops.includes(to) && to !== nodeId) reached.add(to);
    return [...reached];
  };
  const won = new Set(nodesOf(winner));
  return fanOut.branches.flatMap(nodesOf).filter((id) => !won.has(id));
}

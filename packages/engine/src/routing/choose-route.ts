import { type GraphEdge, type GraphNode, normalizeLabel, type PropertiesOf, type StageResult } from "@fabro/protocol";
import { type Condition, holds, isCalled, parseCondition } from "@fabro/workflow/runtime";
import type { Context } from "../state/context.ts";

export interface Route {
  edge: GraphEdge;
  reason: PropertiesOf<"edge.selected">["reason"];
}

const parsed = new WeakMap<GraphEdge, Condition>();

function conditionHolds(edge: GraphEdge, result: StageResult, context: Context): boolean {
  if (!edge.attrs.condition) return false;
  const condition = parsed.get(edge) ?? parseCondition(edge.attrs.condition);
  parsed.set(edge, condition);
  // The context keeps an earlier stage's label, but the bare key means the stage that just finished.
  return holds(condition, (key) => (key === "preferred_label" ? (result.preferred_label ?? "") : context.get(key)));
}

/** Highest weight, then smallest target. */
function best(edges: readonly GraphEdge[]): GraphEdge | undefined {
  return edges.toSorted(
    (a, b) => (b.attrs.weight ?? 0) - (a.attrs.weight ?? 0) || Number(a.to > b.to) - Number(a.to < b.to),
  )[0];
}

/** At random, by weight. */
function weightedRandom(edges: readonly GraphEdge[]): GraphEdge | undefined {
  const weightOf = ({ attrs }: GraphEdge): number => Math.max(1, attrs.weight ?? 1);
  let left = Math.random() * edges.reduce((total, edge) => total + weightOf(edge), 0);
  for (const edge of edges) {
    left -= weightOf(edge);
    if (left < 0) return edge;
  }
  return edges.at(-1);
}

export function hasLabel(edge: GraphEdge, label: string): boolean {
  return edge.attrs.label !== undefined && normalizeLabel(edge.attrs.label) === normalizeLabel(label);
}

export function chooseRoute(
  node: GraphNode,
  edges: readonly GraphEdge[],
  result: StageResult,
  context: Context,
): Route | undefined {
  const route = (reason: Route["reason"], edge: GraphEdge | undefined): Route | undefined => edge && { edge, reason };
  const byCondition = route("condition", best(edges.filter((edge) => conditionHolds(edge, result, context))));
  if (byCondition || result.no_verdict) return byCondition;

  const { preferred_label: label, suggested_next_ids: suggested = [] } = result;
  const unconditional = edges.filter(({ attrs }) => !attrs.condition);
  // A person's choice is never swapped for another option, even if its edge has a condition or shares its label.
  const open = node.kind === "human" ? edges.filter(({ to }) => suggested.includes(to)) : unconditional;
  return (
    route("preferred_label", label === undefined ? undefined : open.find((edge) => hasLabel(edge, label))) ??
    route(
      "suggested_next",
      suggested.flatMap((id) => [
        ...open.filter(({ to }) => to === id),
        ...open.filter(({ to }) => isCalled(to, id)),
      ])[0],
    ) ??
    route(
      "unconditional",
      result.ends_route ? undefined : node.attrs.selection === "random" ? weightedRandom(open) : best(open),
    )
  );
}

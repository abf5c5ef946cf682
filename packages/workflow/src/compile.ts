import { type Graph, GraphIndex } from "@fabro/protocol";
import { EdgeAttributes, GraphAttributes, NodeAttributes } from "@fabro/protocol/spec";
import { coerceAttributes } from "./attributes.ts";
import type { Diagnostics } from "./diagnostics.ts";
import type { DraftGraph, DraftNode } from "./dot/flatten.ts";
import { joinOf } from "./joins.ts";
import { kindOf, statedKind } from "./node-kind.ts";

function attributesOf({ id, attributes, classes }: DraftNode, diagnostics: Diagnostics): NodeAttributes {
  const attrs = coerceAttributes(NodeAttributes, attributes, { node_id: id }, diagnostics);
  if (classes.length > 0) attrs.class = [...new Set([attrs.class, ...classes])].filter(Boolean).join(",");
  return attrs;
}

/** Types every value, and decides each node's kind and each fan-out's join. Nodes and edges keep the draft's order. */
export function compile(draft: DraftGraph, fallbackName: string, diagnostics: Diagnostics): Graph {
  const nodes = [...draft.nodes.values()].map((node) => ({ id: node.id, attrs: attributesOf(node, diagnostics) }));
  const stated = new Set(nodes.map(({ attrs }) => statedKind(attrs)));
  const written = [...draft.attributes].filter(([name]) => name !== "goal" && name !== "model_stylesheet");
  const graph: Graph = {
    name: draft.name || fallbackName,
    attrs: coerceAttributes(GraphAttributes, draft.attributes, {}, diagnostics),
    written: Object.fromEntries(written.map(([name, { value }]) => [name, value])),
    nodes: nodes.map(({ id, attrs }) => ({ id, kind: kindOf(id, attrs, stated), attrs })),
    edges: draft.edges.map(({ from, to, attributes }) => ({
      from,
      to,
      attrs: coerceAttributes(EdgeAttributes, attributes, { edge: [from, to] }, diagnostics),
    })),
  };

  const index = new GraphIndex(graph);
  const sources = new Map(graph.nodes.map(({ id }) => [id, [] as string[]]));
  for (const { from, to } of graph.edges) sources.get(to)?.push(from);
  for (const node of graph.nodes)
    if (node.kind === "parallel") node.join = joinOf(index, node, (id) => sources.get(id) ?? []);
  return graph;
}

/** The graph with every node named `<prefix><id>`. */
export function prefixed(graph: Graph, prefix: string): Graph {
  const renamed = (id: string | undefined): string | undefined => (id === undefined ? undefined : prefix + id);
  const targets = ({ retry_target, fallback_retry_target }: GraphAttributes | NodeAttributes): GraphAttributes => ({
    retry_target: renamed(retry_target),
    fallback_retry_target: renamed(fallback_retry_target),
  });
  return {
    ...graph,
    attrs: { ...graph.attrs, ...targets(graph.attrs) },
    nodes: graph.nodes.map(({ id, kind, attrs, join, child }) => ({
      id: prefix + id,
      kind,
      attrs: { label: id, ...attrs, ...targets(attrs) },
      join: renamed(join),
      child: child && prefixed(child, prefix),
    })),
    edges: graph.edges.map(({ from, to, attrs }) => ({ from: prefix + from, to: prefix + to, attrs })),
  };
}

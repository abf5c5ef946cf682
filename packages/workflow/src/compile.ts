import { EdgeAttributes, type Graph, GraphAttributes, NodeAttributes } from "@fabro/protocol/spec";
import { coerceAttributes } from "./attributes.ts";
import type { Diagnostics } from "./diagnostics.ts";
import type { DraftGraph } from "./dot/flatten.ts";
import { kindOf, statedKind } from "./node-kind.ts";

/** Types every value and settles each node's kind. Nodes and edges keep the draft's order. */
export function compile(draft: DraftGraph, fallbackName: string, diagnostics: Diagnostics): Graph {
  const nodes = [...draft.nodes.values()].map(({ id, attributes }) => ({
    id,
    attrs: coerceAttributes(NodeAttributes, attributes, { node_id: id }, diagnostics),
  }));
  const stated = new Set(nodes.map(({ attrs }) => statedKind(attrs)));
  return {
    name: draft.name || fallbackName,
    attrs: coerceAttributes(GraphAttributes, draft.attributes, {}, diagnostics),
    nodes: nodes.map(({ id, attrs }) => ({ id, kind: kindOf(id, attrs, stated), attrs })),
    edges: draft.edges.map(({ from, to, attributes }) => ({
      from,
      to,
      attrs: coerceAttributes(EdgeAttributes, attributes, { edge: [from, to] }, diagnostics),
    })),
  };
}

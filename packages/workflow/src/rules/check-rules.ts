import { type Graph, GraphIndex } from "@fabro/protocol";
import type { DraftGraph } from "../dot/flatten.ts";
import type { Reading } from "../reading.ts";
import { checkEdge, checkEnds, checkOutgoing, checkReachability, checkRetryTargets } from "./flow-rules.ts";
import { checkInertAttributes, checkNode } from "./node-rules.ts";
import type { RuleContext } from "./rule-context.ts";

/** With `isWhole` false, as after a syntax error, only edges are checked, since other parts may be missing. */
export function checkRules(graph: Graph, draft: DraftGraph, isWhole: boolean, { diagnostics, catalog }: Reading): void {
  const draftEdges = new Map(graph.edges.map((edge, position) => [edge, draft.edges[position]]));
  const context: RuleContext = {
    graph,
    index: new GraphIndex(graph),
    draft,
    diagnostics,
    catalog,
    atNode: ({ id }, attribute = "") => {
      const written = draft.nodes.get(id);
      return { ...(written?.attributes.get(attribute)?.valueAt ?? written?.at ?? draft.at), node_id: id };
    },
    atEdge: (edge, attribute = "") => {
      const written = draftEdges.get(edge);
      return {
        ...(written?.attributes.get(attribute)?.valueAt ?? written?.at ?? draft.at),
        edge: [edge.from, edge.to],
      };
    },
  };
  for (const edge of graph.edges) checkEdge(context, edge);
  if (!isWhole) return;
  checkEnds(context);
  checkReachability(context);
  checkRetryTargets(context);
  checkInertAttributes(context);
  for (const node of graph.nodes) {
    checkNode(context, node);
    checkOutgoing(context, node);
  }
}

import type { Catalog } from "@fabro/models";
import type { Graph, GraphEdge, GraphIndex, GraphNode } from "@fabro/protocol";
import { type Condition, ConditionError, parseCondition } from "../conditions.ts";
import type { Diagnostics, Subject } from "../diagnostics.ts";
import type { DraftGraph } from "../dot/flatten.ts";

/** The context passed to every rule. */
export interface RuleContext {
  graph: Graph;
  index: GraphIndex;
  draft: DraftGraph;
  diagnostics: Diagnostics;
  catalog: Catalog;
  /** Where a node is written, or the value of one of its attributes. */
  atNode(node: GraphNode, attribute?: string): Subject;
  atEdge(edge: GraphEdge, attribute?: string): Subject;
}

export function checkCondition(text: string | undefined, at: Subject, diagnostics: Diagnostics): Condition | undefined {
  try {
    // Skip a template that failed to render, since that was already reported.
    return text === undefined || text.includes("{{") ? undefined : parseCondition(text);
  } catch (error) {
    if (!(error instanceof ConditionError)) throw error;
    const fix = "Write clauses such as outcome=succeeded, joined by && or ||.";
    diagnostics.error("condition_syntax", at, `Bad condition: ${error.message}.`, fix);
    return undefined;
  }
}

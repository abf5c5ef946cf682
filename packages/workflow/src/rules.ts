import { GraphIndex, usesModel } from "@fabro/protocol/graph";
import type { Graph, GraphEdge, GraphNode } from "@fabro/protocol/spec";
import { ConditionError, parseCondition } from "./conditions.ts";
import type { Diagnostics, Subject } from "./diagnostics.ts";
import type { DraftGraph } from "./dot/flatten.ts";
import { nearest } from "./nearest.ts";
import { KNOWN_TYPES, UNSUPPORTED_SHAPES } from "./node-kind.ts";

interface Checked {
  graph: Graph;
  index: GraphIndex;
  draft: DraftGraph;
  diagnostics: Diagnostics;
  /** Where a node is written, or the value of one of its attributes. */
  atNode(node: GraphNode, attribute?: string): Subject;
  atEdge(edge: GraphEdge, attribute?: string): Subject;
}

/** With `isWhole` false, as after a syntax error, only what is wrong in itself is reported, not what is missing. */
export function checkRules(graph: Graph, draft: DraftGraph, isWhole: boolean, diagnostics: Diagnostics): void {
  const draftEdges = new Map(graph.edges.map((edge, position) => [edge, draft.edges[position]]));
  const checked: Checked = {
    graph,
    index: new GraphIndex(graph),
    draft,
    diagnostics,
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
  for (const edge of graph.edges) checkCondition(checked, edge);
  if (!isWhole) return;
  checkEnds(checked);
  checkReachability(checked);
  for (const node of graph.nodes) {
    checkNode(checked, node);
    checkOutgoing(checked, node);
  }
}

function checkCondition({ diagnostics, atEdge }: Checked, edge: GraphEdge): void {
  try {
    if (edge.attrs.condition) parseCondition(edge.attrs.condition);
  } catch (error) {
    if (!(error instanceof ConditionError)) throw error;
    const fix = "Write clauses such as outcome=succeeded, joined by && or ||.";
    diagnostics.error("condition_syntax", atEdge(edge, "condition"), `Bad condition: ${error.message}.`, fix);
  }
}

function checkEnds({ graph, index, draft, diagnostics, atNode, atEdge }: Checked): void {
  const ends = [
    { kind: "start", rule: "start_node", example: "start [shape=Mdiamond]" },
    { kind: "exit", rule: "terminal_node", example: "exit [shape=Msquare]" },
  ];
  for (const { kind, rule, example } of ends) {
    const [first, ...others] = graph.nodes.filter((node) => node.kind === kind);
    if (!first) diagnostics.error(rule, draft.at, `The workflow has no ${kind} node.`, `Add one: ${example}`);
    for (const other of others) {
      diagnostics.error(
        rule,
        atNode(other),
        `"${other.id}" is a second ${kind} node.`,
        `Use "${first?.id}" in its place.`,
      );
    }
  }
  for (const edge of graph.edges) {
    if (index.node(edge.to).kind === "start") {
      diagnostics.error(
        "start_no_incoming",
        atEdge(edge),
        "An edge leads into the start node.",
        "Point it at the first stage.",
      );
    }
    if (index.node(edge.from).kind === "exit") {
      diagnostics.error(
        "exit_no_outgoing",
        atEdge(edge),
        "An edge leaves the exit node.",
        "Remove it, or turn it round.",
      );
    }
  }
}

function checkReachability({ graph, index, diagnostics, atNode }: Checked): void {
  const start = index.start();
  if (!start) return;
  const reached = index.reachableFrom([start.id]);
  for (const node of graph.nodes) {
    if (node.kind === "start" || reached.has(node.id)) continue;
    diagnostics.warn(
      "reachability",
      atNode(node),
      `No path leads to "${node.id}".`,
      "Add an edge to it, or remove it.",
    );
  }
}

function checkNode({ draft, diagnostics, atNode }: Checked, node: GraphNode): void {
  const { id, kind, attrs } = node;
  const written = draft.nodes.get(id);
  if (id.trim() === "" || /@\d+$/.test(id)) {
    diagnostics.error(
      "node_id",
      atNode(node),
      `"${id}" cannot name a node.`,
      "Use a name that does not end in @ and a number.",
    );
  }
  if (attrs.type !== undefined && !KNOWN_TYPES.includes(attrs.type.trim().toLowerCase())) {
    const fix = `Did you mean ${nearest(attrs.type, KNOWN_TYPES)}?`;
    diagnostics.warn("type_known", atNode(node, "type"), `Unknown type "${attrs.type}"; the shape decides.`, fix);
  }
  if (kind === "agent" && UNSUPPORTED_SHAPES.has(attrs.shape ?? "")) {
    const fix = "Use an agent (box), prompt (tab), command (parallelogram) or human (hexagon) stage.";
    diagnostics.error("unsupported_stage", atNode(node, "shape"), `fabro cannot run a ${attrs.shape} stage.`, fix);
  } else if (kind === "command" && attrs.script === undefined) {
    diagnostics.error(
      "command_requires_script",
      atNode(node),
      `The command "${id}" has no script.`,
      'Add script="...".',
    );
  } else if (attrs.script !== undefined && attrs.prompt !== undefined) {
    const fix = "Keep the script for a command, or the prompt for an agent.";
    diagnostics.error("script_prompt_conflict", atNode(node), `"${id}" has both a script and a prompt.`, fix);
  } else if (usesModel(node) && !written?.declared && written?.attributes.size === 0) {
    const other = nearest(id, [...draft.nodes.keys()]);
    const fix = `If you meant "${other}", correct it. Otherwise declare it: ${id} [prompt="..."]`;
    diagnostics.warn(
      "undeclared_node",
      atNode(node),
      `"${id}" appears only in edges, so it would run as an agent.`,
      fix,
    );
  } else if (usesModel(node) && attrs.prompt === undefined && attrs.label === undefined) {
    diagnostics.warn("prompt_on_llm_nodes", atNode(node), `"${id}" has no prompt.`, 'Add prompt="...".');
  }
}

function checkOutgoing({ index, diagnostics, atNode, atEdge }: Checked, node: GraphNode): void {
  const edges = index.outgoing(node.id);
  if (edges.length > 0 && edges.every(({ attrs }) => attrs.condition)) {
    const message = `Every edge from "${node.id}" has a condition, so the run fails there if none holds.`;
    diagnostics.warn("all_conditional_edges", atNode(node), message, "Add an edge without a condition.");
  }
  if (node.kind !== "human") return;
  for (const extra of edges.filter(({ attrs }) => attrs.freeform).slice(1)) {
    diagnostics.error("freeform_edge_count", atEdge(extra), `"${node.id}" has a second freeform edge.`, "Keep one.");
  }
  const choice = node.attrs["human.default_choice"];
  if (choice !== undefined && !edges.some(({ to }) => to === choice)) {
    const fix = `Name one of: ${edges.map(({ to }) => to).join(", ")}.`;
    diagnostics.error(
      "default_choice_valid",
      atNode(node, "human.default_choice"),
      `No edge leads from "${node.id}" to "${choice}".`,
      fix,
    );
  }
}

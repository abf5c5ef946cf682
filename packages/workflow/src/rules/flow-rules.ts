import { didYouMean, type GraphEdge, type GraphNode, usesModel } from "@fabro/protocol";
import { defaultChoiceOf } from "../gate-choices.ts";
import { checkCondition, type RuleContext } from "./rule-context.ts";

export function checkEdge({ graph, index, diagnostics, atEdge }: RuleContext, edge: GraphEdge): void {
  checkCondition(edge.attrs.condition, atEdge(edge, "condition"), diagnostics);
  const fidelity = edge.attrs.fidelity ?? index.node(edge.to).attrs.fidelity ?? graph.attrs.default_fidelity;
  if (edge.attrs.thread_id !== undefined && fidelity !== "full") {
    const message = 'thread_id does nothing without fidelity="full".';
    diagnostics.warn("thread_id_requires_fidelity_full", atEdge(edge, "thread_id"), message, 'Add fidelity="full".');
  }
}

export function checkEnds({ graph, index, draft, diagnostics, atNode, atEdge }: RuleContext): void {
  const ends = [
    { kind: "start", rule: "start_node", example: "start [shape=Mdiamond]" },
    { kind: "exit", rule: "terminal_node", example: "exit [shape=Msquare]" },
  ];
  for (const { kind, rule, example } of ends) {
    const [first, ...others] = graph.nodes.filter((node) => node.kind === kind);
    if (!first) diagnostics.error(rule, draft.at, `The workflow has no ${kind} node.`, `Add one: ${example}`);
    for (const other of kind === "start" ? others : []) {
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
      diagnostics.error("exit_no_outgoing", atEdge(edge), "An edge leaves the exit node.", "Remove it, or reverse it.");
    }
  }
}

export function checkReachability({ graph, index, diagnostics, atNode }: RuleContext): void {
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

export function checkRetryTargets({ graph, index, draft, diagnostics, atNode }: RuleContext): void {
  const ids = graph.nodes.map(({ id }) => id);
  for (const name of ["retry_target", "fallback_retry_target"] as const) {
    for (const node of [undefined, ...graph.nodes]) {
      const target = (node ?? graph).attrs[name];
      if (target === undefined || index.find(target)) continue;
      const at = node ? atNode(node, name) : (draft.attributes.get(name)?.valueAt ?? draft.at);
      diagnostics.warn(
        "retry_target_exists",
        at,
        `${name} names "${target}", which is not a node.`,
        didYouMean(target, ids),
      );
    }
  }
  for (const node of graph.nodes) {
    if (!node.attrs.goal_gate || index.retryTargetOf(node.id)) continue;
    const message = `If the goal gate "${node.id}" is unmet at the end, the run fails with no second try.`;
    diagnostics.warn(
      "goal_gate_has_retry",
      atNode(node, "goal_gate"),
      message,
      "Add a retry_target to it or to the graph.",
    );
  }
}

export function checkOutgoing(context: RuleContext, node: GraphNode): void {
  const { index, diagnostics, atNode } = context;
  const edges = index.outgoing(node.id);
  const conditional = edges.filter(({ attrs }) => attrs.condition);
  if (node.kind === "parallel") return checkFanOut(context, node, edges);
  if (node.kind === "human") checkGate(context, node, edges);

  if (edges.length > 0 && conditional.length === edges.length) {
    const fix = "Add an edge without a condition.";
    const message = `Every edge from "${node.id}" has a condition, so the run fails there if none holds.`;
    diagnostics.warn("all_conditional_edges", atNode(node), message, fix);
    if (
      conditional.some(({ attrs }) =>
        /outcome\s*==?\s*["']?(?!succe|fail|partial|skipped)\w/.test(attrs.condition ?? ""),
      )
    ) {
      diagnostics.warn(
        "orphan_custom_outcome",
        atNode(node),
        `"${node.id}" routes on custom outcomes, and has no edge for any other outcome.`,
        fix,
      );
    }
  }
  if (node.attrs.selection === "random" && conditional.length > 0) {
    const message = `"${node.id}" picks its edge at random, and also has conditions.`;
    diagnostics.error("random_selection_no_conditions", atNode(node, "selection"), message, "Keep one or the other.");
  }
}

function checkGate({ diagnostics, atNode, atEdge }: RuleContext, node: GraphNode, edges: readonly GraphEdge[]): void {
  for (const extra of edges.filter(({ attrs }) => attrs.freeform).slice(1)) {
    diagnostics.error("freeform_edge_count", atEdge(extra), `"${node.id}" has a second freeform edge.`, "Keep one.");
  }
  const choice = node.attrs["human.default_choice"];
  if (choice !== undefined && !defaultChoiceOf(node, edges)) {
    const message = `No edge leads from "${node.id}" to "${choice}", so the gate has no default.`;
    const fix = `Name one of: ${edges.map(({ to }) => to).join(", ")}.`;
    diagnostics.warn("default_choice_valid", atNode(node, "human.default_choice"), message, fix);
  }
}

function checkFanOut(
  { index, diagnostics, atNode, atEdge }: RuleContext,
  node: GraphNode,
  edges: readonly GraphEdge[],
): void {
  if (
    node.attrs.for_each !== undefined &&
    (edges.length !== 1 || !edges.every(({ to }) => usesModel(index.node(to))))
  ) {
    const fix = "Give it one edge, to the agent or prompt stage that handles an item.";
    diagnostics.error(
      "for_each_contract",
      atNode(node, "for_each"),
      `"${node.id}" has no single stage to run for each item.`,
      fix,
    );
  }
  if (node.join === undefined && edges.length > 0) {
    const fix = "Lead them all to one node, such as a tripleoctagon.";
    diagnostics.warn(
      "parallel_has_join",
      atNode(node),
      `The branches of "${node.id}" never meet, so the run ends with them.`,
      fix,
    );
  }
  for (const edge of edges.filter(({ attrs }) => attrs.condition)) {
    const message = "Every edge of a fan-out is a branch, whatever its condition.";
    diagnostics.warn(
      "parallel_branch_inert_attribute",
      atEdge(edge, "condition"),
      message,
      "To skip a branch, start it with a conditional node (shape=diamond).",
    );
  }
}

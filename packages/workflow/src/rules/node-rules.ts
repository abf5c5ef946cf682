import { didYouMean, type GraphNode, type NodeAttributes, type NodeKind, nearest } from "@fabro/protocol";
import { canonicalName } from "../attributes.ts";
import { KNOWN_TYPES } from "../node-kind.ts";
import { schemaProblem } from "../output-schema.ts";
import { acpCommandIn } from "../stage-agent.ts";
import { checkModelNames } from "../stylesheet.ts";
import { checkCondition, type RuleContext } from "./rule-context.ts";

const KEYWORDS = new Set(["graph", "digraph", "subgraph", "node", "edge", "strict", "if"]);
const CONTEXT_KEY = /^(?!context\.?$)\S+$/;

const WITH_MODEL: NodeKind[] = ["agent", "prompt", "parallel.fan_in"];
const ONLY_FOR: [kinds: NodeKind[], names: (keyof NodeAttributes)[]][] = [
  [
    WITH_MODEL,
    [
      "prompt",
      "system_prompt",
      "model",
      "provider",
      "max_tokens",
      "output_retries",
      "reasoning_effort",
      "speed",
      "project_memory",
      "backend",
    ],
  ],
  [[...WITH_MODEL, "command"], ["output_schema"]],
  [["agent"], ["permissions", "max_tool_output", "acp.command", "acp.config", "exec.command"]],
  [["command"], ["script", "language", "stdin_source", "repeatable"]],
  [["human"], ["human.default_choice", "question_type", "review_target", "to"]],
  [["wait"], ["duration"]],
  [["parallel.fan_in"], ["select"]],
  [["parallel"], ["max_parallel", "join_policy", "isolate"]],
  [
    ["stack.manager_loop"],
    [
      "stack.child_dot_source",
      "stack.child_workflow",
      "stack.child_dotfile",
      "manager.poll_interval",
      "manager.max_cycles",
      "manager.stop_condition",
    ],
  ],
];
const KINDS_BY_ATTRIBUTE = new Map<string, NodeKind[]>(
  ONLY_FOR.flatMap(([kinds, names]) => names.map((name) => [name, kinds] as const)),
);

export function checkInertAttributes({ graph, draft, diagnostics }: RuleContext): void {
  for (const node of graph.nodes) {
    const written = draft.nodes.get(node.id);
    for (const { name, nameAt } of written?.attributes.values() ?? []) {
      const kinds = KINDS_BY_ATTRIBUTE.get(canonicalName(name));
      // An attribute written before the node's own statement is a default, meant for the other nodes.
      const isOwn = written?.declared && nameAt.source === written.at.source && nameAt.offset > written.at.offset;
      if (!kinds || kinds.includes(node.kind) || !isOwn) continue;
      const fix = `Remove it, or make the node a stage of type ${kinds[0]}.`;
      diagnostics.warn(
        "inert_attribute",
        { ...nameAt, node_id: node.id },
        `${name} does nothing on a ${node.kind} stage.`,
        fix,
      );
    }
  }
}

export function checkNode(context: RuleContext, node: GraphNode): void {
  const { graph, diagnostics, atNode } = context;
  const { id, kind, attrs } = node;
  const warn = (rule: string, attribute: string, message: string, fix: string): void =>
    diagnostics.warn(rule, atNode(node, attribute), message, fix);
  const error = (rule: string, attribute: string, message: string, fix: string): void =>
    diagnostics.error(rule, atNode(node, attribute), message, fix);

  if (id.trim() === "" || /@\d+$/.test(id))
    error("node_id", "", `"${id}" cannot name a node.`, "Use a name that does not end in @ and a number.");
  if (KEYWORDS.has(id.toLowerCase())) warn("reserved_keyword_node_id", "", `"${id}" is a keyword.`, "Rename the node.");
  if (attrs.type !== undefined && !KNOWN_TYPES.includes(attrs.type.trim().toLowerCase())) {
    warn("type_known", "type", `Unknown type "${attrs.type}"; its shape is used.`, didYouMean(attrs.type, KNOWN_TYPES));
  }
  if (attrs.auto_status)
    warn("auto_status_deprecated", "auto_status", "auto_status is an old spelling.", 'Write on_failure="succeed".');
  if (attrs.script !== undefined && attrs.prompt !== undefined) {
    error(
      "script_prompt_conflict",
      "",
      `"${id}" has both a script and a prompt.`,
      "Keep the script for a command, or the prompt for an agent.",
    );
  }
  if (kind === "command" && attrs.script === undefined)
    error("command_requires_script", "", `The command "${id}" has no script.`, 'Add script="...".');
  if (kind === "command" && /(?:^|[\s;&|(])cd\s+["']?\//.test(attrs.script ?? "")) {
    warn(
      "script_absolute_cd",
      "script",
      "The script changes to an absolute path, outside the run's workspace.",
      "Use a relative path.",
    );
  }
  if (kind === "wait" && attrs.duration === undefined)
    warn("wait_requires_duration", "", `"${id}" will fail: it has no duration.`, 'Add duration="30s".');
  if (attrs.stdin_source !== undefined && !CONTEXT_KEY.test(attrs.stdin_source.trim())) {
    error(
      "stdin_source_valid",
      "stdin_source",
      "stdin_source is not a context key.",
      'Write, for instance, stdin_source="context.parallel.results".',
    );
  }
  if (attrs.for_each !== undefined && (kind !== "parallel" || !CONTEXT_KEY.test(attrs.for_each.trim()))) {
    error(
      "for_each_contract",
      "for_each",
      "for_each belongs on a fan-out, and names a context key.",
      'Write: [shape=component, for_each="context.items"]',
    );
  }
  if (attrs["acp.command"] !== undefined && attrs["acp.config"] !== undefined)
    error("backend_valid", "acp.config", `"${id}" has both acp.command and acp.config.`, "Keep one.");
  else if (attrs["acp.config"] !== undefined && acpCommandIn(attrs["acp.config"]) === undefined)
    error(
      "backend_valid",
      "acp.config",
      "acp.config is not JSON with a command.",
      'Write acp.command="program --acp" instead.',
    );
  const isUnread = context.draft.nodes.get(id)?.attributes.get("output_schema")?.unresolved;
  const problem = attrs.output_schema === undefined || isUnread ? undefined : schemaProblem(attrs.output_schema);
  if (problem)
    error(
      "output_schema_valid",
      "output_schema",
      `Bad output_schema: ${problem}.`,
      'Write "routing", a JSON Schema, or "@file.json".',
    );
  if (typeof attrs.goal_gate === "string") checkCondition(attrs.goal_gate, atNode(node, "goal_gate"), diagnostics);
  checkCondition(attrs["manager.stop_condition"], atNode(node, "manager.stop_condition"), diagnostics);

  if (kind !== "agent" && kind !== "prompt") return;
  checkModelStage(context, node);
  const isFull = (attrs.fidelity ?? graph.attrs.default_fidelity) === "full";
  if (
    attrs.thread_id !== undefined &&
    !isFull &&
    !graph.edges.some(({ to, attrs }) => to === id && attrs.fidelity === "full")
  ) {
    warn(
      "thread_id_requires_fidelity_full",
      "thread_id",
      'thread_id does nothing without fidelity="full".',
      'Add fidelity="full".',
    );
  }
}

function checkModelStage({ draft, diagnostics, catalog, atNode }: RuleContext, node: GraphNode): void {
  const { id, attrs } = node;
  const written = draft.nodes.get(id);
  checkModelNames("node_model_known", attrs, (name) => atNode(node, name), { diagnostics, catalog });
  if (!written?.declared && written?.attributes.size === 0) {
    const candidates: string[] = [];
    for (const other of draft.nodes.values()) if (other.declared && candidates.push(other.id) >= 200) break;
    const meant = nearest(id, candidates);
    const guess = meant ? `If you meant "${meant}", correct it. Otherwise declare` : "Declare";
    diagnostics.warn(
      "undeclared_node",
      atNode(node),
      `"${id}" appears only in edges, so it would run as an agent.`,
      `${guess} it: ${id} [prompt="..."]`,
    );
  } else if (attrs.prompt === undefined && attrs.label === undefined) {
    diagnostics.warn("prompt_on_llm_nodes", atNode(node), `"${id}" has no prompt.`, 'Add prompt="...".');
  }
}

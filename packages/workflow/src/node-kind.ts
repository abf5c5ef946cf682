import type { NodeAttributes, NodeKind } from "@fabro/protocol/spec";

const KIND_BY_TYPE = new Map<string, NodeKind>([
  ["start", "start"],
  ["exit", "exit"],
  ["agent", "agent"],
  ["agent_loop", "agent"],
  ["codergen", "agent"],
  ["prompt", "prompt"],
  ["one_shot", "prompt"],
  ["command", "command"],
  ["tool", "command"],
  ["human", "human"],
  ["wait.human", "human"],
]);

const KIND_BY_SHAPE = new Map<string, NodeKind>([
  ["mdiamond", "start"],
  ["msquare", "exit"],
  ["box", "agent"],
  ["tab", "prompt"],
  ["parallelogram", "command"],
  ["hexagon", "human"],
]);

/** Shapes that mean a kind of stage which fabro cannot run. Running one as an agent would be a silent misreading. */
export const UNSUPPORTED_SHAPES: ReadonlySet<string> = new Set([
  "diamond",
  "component",
  "tripleoctagon",
  "insulator",
  "house",
]);

export const KNOWN_TYPES: readonly string[] = [...KIND_BY_TYPE.keys()];

/** The kind that a node's `type` or `shape` states, if either does. */
export function statedKind({ type, shape }: NodeAttributes): NodeKind | undefined {
  return KIND_BY_TYPE.get(type?.trim().toLowerCase() ?? "") ?? KIND_BY_SHAPE.get(shape?.trim().toLowerCase() ?? "");
}

/** `stated` holds the kinds that some node of the graph states: an ID marks the start or the exit only if none does. */
export function kindOf(id: string, attrs: NodeAttributes, stated: ReadonlySet<NodeKind | undefined>): NodeKind {
  const kind = statedKind(attrs);
  if (kind && kind !== "agent") return kind;
  const hasWork = attrs.prompt !== undefined || attrs.script !== undefined;
  if (!hasWork && /^start$/i.test(id) && !stated.has("start")) return "start";
  if (!hasWork && /^(exit|end)$/i.test(id) && !stated.has("exit")) return "exit";
  return attrs.script !== undefined && attrs.type === undefined && attrs.prompt === undefined ? "command" : "agent";
}

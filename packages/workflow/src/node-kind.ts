import type { NodeAttributes, NodeKind } from "@fabro/protocol";

export const SHAPE_OF_KIND: Record<NodeKind, string> = {
  start: "Mdiamond",
  exit: "Msquare",
  agent: "box",
  prompt: "tab",
  command: "parallelogram",
  human: "hexagon",
  conditional: "diamond",
  wait: "insulator",
  parallel: "component",
  "parallel.fan_in": "tripleoctagon",
  "stack.manager_loop": "house",
};

const KINDS = Object.keys(SHAPE_OF_KIND) as NodeKind[];
const KIND_BY_SHAPE = new Map(KINDS.map((kind) => [SHAPE_OF_KIND[kind].toLowerCase(), kind]));
const KIND_BY_TYPE = new Map<string, NodeKind>([
  ...KINDS.map((kind) => [kind, kind] as const),
  ["agent_loop", "agent"],
  ["codergen", "agent"],
  ["one_shot", "prompt"],
  ["tool", "command"],
  ["wait.human", "human"],
]);

export const KNOWN_TYPES: readonly string[] = [...KIND_BY_TYPE.keys()];

type Markings = Partial<Record<keyof NodeAttributes, unknown>> & Pick<NodeAttributes, "type" | "shape">;

/** The kind that a node's `type` or `shape` states, if either does. */
export function statedKind({ type, shape }: Markings): NodeKind | undefined {
  return KIND_BY_TYPE.get(type?.trim().toLowerCase() ?? "") ?? KIND_BY_SHAPE.get(shape?.trim().toLowerCase() ?? "");
}

/** `stated` holds the kinds declared in the graph. A node's id makes it the start or exit only if none is declared. */
export function kindOf(id: string, attrs: Markings, stated: ReadonlySet<NodeKind | undefined>): NodeKind {
  const kind = statedKind(attrs);
  if (kind && kind !== "agent") return kind;
  if (/^start$/i.test(id) && !stated.has("start")) return "start";
  if (/^(exit|end)$/i.test(id) && !stated.has("exit")) return "exit";
  return attrs.script !== undefined && attrs.type === undefined && attrs.prompt === undefined ? "command" : "agent";
}

import type { NodeKind } from "@fabro/protocol";
import { EdgeAttributes } from "@fabro/protocol/spec";
import { canonicalName } from "./attributes.ts";
import type { Subject } from "./diagnostics.ts";
import { classNameOf, type DraftEdge, type DraftGraph, type DraftNode } from "./dot/flatten.ts";
import { DRAWING_ATTRIBUTES } from "./drawing-attributes.ts";
import { kindOf, statedKind } from "./node-kind.ts";
import type { Reading } from "./reading.ts";
import { pathFrom } from "./source.ts";

const RULE = "import_error";
const INHERITED = new Set([
  "model",
  "provider",
  "reasoning_effort",
  "speed",
  "backend",
  "fidelity",
  "max_retries",
  "thread_id",
]);
const NAMES_A_NODE = ["retry_target", "fallback_retry_target", "human.default_choice"];

const isPlain = ({ attributes }: DraftEdge): boolean =>
  [...attributes.keys()].every((name) => !(name in EdgeAttributes.shape));

function endsOf(draft: DraftGraph, kind: NodeKind): DraftNode[] {
  const markingsOf = ({ attributes }: DraftNode): { type?: string; shape?: string } => ({
    type: attributes.get("type")?.value,
    shape: attributes.get("shape")?.value,
  });
  const nodes = [...draft.nodes.values()];
  const stated = new Set(nodes.map((node) => statedKind(markingsOf(node))));
  return nodes.filter((node) => kindOf(node.id, markingsOf(node), stated) === kind);
}

/** The edge that leaves the file's start and the one that reaches its exit, or what is wrong with them. */
function boundaryOf(inner: DraftGraph): { entry: DraftEdge; leaving: DraftEdge } | string {
  const [starts, exits] = [endsOf(inner, "start"), endsOf(inner, "exit")];
  if (starts.length !== 1 || exits.length !== 1) return "needs exactly one start and one exit";
  const touching = (node: DraftNode | undefined): DraftEdge[] =>
    inner.edges.filter(({ from, to }) => from === node?.id || to === node?.id);
  const [[entry, ...moreEntries], [leaving, ...moreLeaving]] = [touching(starts[0]), touching(exits[0])];
  if (!entry || moreEntries.length > 0 || entry.from !== starts[0]?.id)
    return "needs exactly one edge out of its start, and none into it";
  if (!leaving || moreLeaving.length > 0 || leaving.to !== exits[0]?.id)
    return "needs exactly one edge into its exit, and none out of it";
  return isPlain(entry) && isPlain(leaving)
    ? { entry, leaving }
    : "may have no attributes on the edges of its start and exit";
}

/** Replaces each node that has an `import` with the nodes of that file, named `<placeholder>.<node>`. */
export function expandImports(draft: DraftGraph, reading: Reading): void {
  for (const placeholder of [...draft.nodes.values()]) {
    const attribute = placeholder.attributes.get("import");
    if (!attribute) continue;
    placeholder.attributes.delete("import");
    const at = { ...attribute.valueAt, node_id: placeholder.id };
    const path = pathFrom(attribute.valueAt.source, attribute.value.replace(/^@/, ""));
    const isSpliced = reading.withinFile(path, at, RULE, (source) => {
      const { draft: inner, isWhole } = reading.draftOf(source);
      if (!isWhole) return false;
      expandImports(inner, reading);
      return splice(draft, placeholder, inner, at, reading);
    });
    // Keep a failed import as a plain node, so that its neighbours cause no further errors.
    if (!isSpliced) placeholder.attributes = new Map([["label", { ...attribute, name: "label" }]]);
  }
}

function splice(
  draft: DraftGraph,
  placeholder: DraftNode,
  inner: DraftGraph,
  at: Subject,
  { diagnostics }: Reading,
): boolean {
  const refuse = (message: string, fix: string): false => {
    diagnostics.error(RULE, at, message, fix);
    return false;
  };
  const { id } = placeholder;
  const boundary = boundaryOf(inner);
  if (typeof boundary === "string")
    return refuse(`The imported file ${boundary}.`, "Give it the form: start -> ... -> exit");
  if (draft.edges.some(({ from, to }) => from === id && to === id))
    return refuse(`"${id}" has an edge to itself.`, "Loop inside the import.");
  const renamed = (name: string): string => `${id}.${name}`;
  const { entry, leaving } = boundary;
  const nodes = [...inner.nodes.values()].filter((node) => node.id !== entry.from && node.id !== leaving.to);
  const taken = nodes.find((node) => draft.nodes.has(renamed(node.id)));
  if (taken) return refuse(`The import would make a second node "${renamed(taken.id)}".`, "Rename one of them.");

  const defaults = [...placeholder.attributes].filter(([name]) => INHERITED.has(canonicalName(name)));
  for (const [name, { nameAt }] of placeholder.attributes) {
    const isDrawing = DRAWING_ATTRIBUTES.has(name) || name === "shape" || name.startsWith("x.");
    // An attribute written before the node's own statement is a default, meant for the other nodes.
    if (isDrawing || INHERITED.has(canonicalName(name)) || nameAt.offset < placeholder.at.offset) continue;
    const fix = `Set it in the imported file. An import takes only class, ${[...INHERITED].join(", ")}.`;
    diagnostics.error(RULE, { ...nameAt, node_id: id }, `An import cannot have "${name}".`, fix);
  }
  const classes = [
    ...(placeholder.attributes.get("class")?.value.split(/[\s,]+/) ?? []),
    ...placeholder.classes,
    classNameOf(id.replaceAll("_", "-")),
    classNameOf(id),
  ];

  if (entry === leaving) {
    const around = draft.edges.filter(({ from, to }) => from === id || to === id);
    if (!around.every(isPlain))
      return refuse("The imported file is empty, so its edges cannot have attributes.", "Remove their attributes.");
    const onward = around.filter(({ from }) => from === id);
    draft.edges = draft.edges.flatMap((edge) =>
      edge.to === id ? onward.map(({ to }) => ({ ...edge, to })) : edge.from === id ? [] : [edge],
    );
  }
  draft.nodes.delete(id);
  for (const edge of draft.edges) {
    if (edge.to === id) edge.to = renamed(entry.to);
    if (edge.from === id) edge.from = renamed(leaving.from);
  }
  for (const { attributes } of [draft, ...draft.nodes.values()]) {
    for (const name of NAMES_A_NODE) {
      const target = attributes.get(name);
      if (target?.value === id) attributes.set(name, { ...target, value: renamed(entry.to) });
    }
  }
  for (const node of nodes) {
    const attributes = new Map([...defaults, ...node.attributes]);
    for (const name of NAMES_A_NODE) {
      const target = attributes.get(name);
      if (target) attributes.set(name, { ...target, value: renamed(target.value) });
    }
    draft.nodes.set(renamed(node.id), {
      ...node,
      id: renamed(node.id),
      attributes,
      classes: [...node.classes, ...classes],
    });
  }
  for (const edge of inner.edges) {
    if (edge !== entry && edge !== leaving)
      draft.edges.push({ ...edge, from: renamed(edge.from), to: renamed(edge.to) });
  }
  return true;
}

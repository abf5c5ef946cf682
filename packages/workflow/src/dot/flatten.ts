import type { Diagnostics } from "../diagnostics.ts";
import { DRAWING_ATTRIBUTES } from "../drawing-attributes.ts";
import type { Place } from "../source.ts";
import type { Attribute, Digraph, NodeMention, Statement, Subgraph } from "./parser.ts";

export const MAX_NODES = 10_000;
export const MAX_EDGES = 100_000;

export type Attributes = Map<string, Attribute>;

export interface DraftNode {
  id: string;
  attributes: Attributes;
  /** Its first node statement, else the first edge that mentions it. */
  at: Place;
  declared: boolean;
  /** From the labels of the subgraphs that mention it. */
  classes: string[];
}

export interface DraftEdge {
  from: string;
  to: string;
  attributes: Attributes;
  at: Place;
}

/** A graph whose values are still text, each with its source location. */
export interface DraftGraph {
  name: string | undefined;
  attributes: Attributes;
  nodes: Map<string, DraftNode>;
  edges: DraftEdge[];
  at: Place;
}

type Defaults = Record<"node" | "edge", Attributes>;

class TooLarge extends Error {}

function assign(target: Attributes, attributes: Iterable<Attribute>): Attributes {
  for (const attribute of attributes) target.set(attribute.name, attribute);
  return target;
}

export function classNameOf(label: string): string {
  return label
    .toLowerCase()
    .replaceAll(" ", "-")
    .replace(/[^a-z0-9-]/g, "");
}

/** Applies defaults and expands chains and subgraphs into plain nodes and edges. */
export function flatten(digraph: Digraph, diagnostics: Diagnostics): DraftGraph {
  const graph: DraftGraph = { name: digraph.name, attributes: new Map(), nodes: new Map(), edges: [], at: digraph.at };
  const strictEdges = new Map<string, DraftEdge>();

  function checkLimit(count: number, limit: number, what: string, at: Place): void {
    if (count < limit) return;
    diagnostics.error("limit", at, `The workflow has more than ${limit} ${what}.`, "Split it into smaller workflows.");
    throw new TooLarge();
  }

  function mention({ id, at }: NodeMention, defaults: Defaults): DraftNode {
    const known = graph.nodes.get(id);
    if (known) return known;
    checkLimit(graph.nodes.size, MAX_NODES, "nodes", at);
    const node = { id, attributes: new Map(defaults.node), at, declared: false, classes: [] };
    graph.nodes.set(id, node);
    return node;
  }

  function connect(from: NodeMention, to: NodeMention, attributes: Attribute[], defaults: Defaults): void {
    const key = digraph.strict ? JSON.stringify([from.id, to.id]) : undefined;
    let edge = key === undefined ? undefined : strictEdges.get(key);
    if (!edge) {
      checkLimit(graph.edges.length, MAX_EDGES, "edges", from.at);
      edge = { from: from.id, to: to.id, attributes: new Map(defaults.edge), at: from.at };
      graph.edges.push(edge);
      if (key !== undefined) strictEdges.set(key, edge);
    }
    assign(edge.attributes, attributes);
  }

  /** Returns every mention inside, since a subgraph can be one end of an edge. */
  function enter(subgraph: Subgraph, inherited: Defaults, isRoot: boolean): NodeMention[] {
    const defaults = { node: new Map(inherited.node), edge: new Map(inherited.edge) };
    if (!isRoot) hoistDefaults(subgraph.statements, defaults);
    const inside = new Map<string, NodeMention>();
    const direct = new Set<DraftNode>();
    let label: string | undefined;

    for (const statement of subgraph.statements) {
      if (statement.kind === "graph") {
        const own = isRoot ? undefined : statement.attributes.findLast(({ name }) => name === "label");
        label = own?.value ?? label;
        // A cluster's label and drawing attributes belong to the cluster, not to the workflow.
        assign(
          graph.attributes,
          statement.attributes.filter(({ name }) => isRoot || !DRAWING_ATTRIBUTES.has(name)),
        );
      } else if (statement.kind !== "chain") {
        assign(defaults[statement.kind], statement.attributes);
      } else {
        let previous: NodeMention[] = [];
        for (const link of statement.links) {
          const ends = Array.isArray(link) ? link : enter(link, defaults, false);
          for (const end of ends) {
            const node = mention(end, defaults);
            inside.set(end.id, end);
            if (Array.isArray(link)) direct.add(node);
            if (Array.isArray(link) && statement.links.length === 1) declare(node, end, statement.attributes);
          }
          for (const from of previous) for (const to of ends) connect(from, to, statement.attributes, defaults);
          previous = ends;
        }
      }
    }
    if (label) for (const node of direct) node.classes.push(classNameOf(label));
    return [...inside.values()];
  }

  try {
    enter(digraph, { node: new Map(), edge: new Map() }, true);
  } catch (error) {
    if (!(error instanceof TooLarge)) throw error;
  }
  return graph;
}

function declare(node: DraftNode, { at }: NodeMention, attributes: Attribute[]): void {
  if (!node.declared) node.at = at;
  node.declared = true;
  assign(node.attributes, attributes);
}

/** In a subgraph, the first default for a name applies from the subgraph's first line, even if written later. */
function hoistDefaults(statements: readonly Statement[], defaults: Defaults): void {
  for (const { kind, attributes } of statements.toReversed()) {
    if (kind === "node" || kind === "edge") assign(defaults[kind], attributes);
  }
}

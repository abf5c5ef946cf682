import type { Graph, GraphEdge, GraphNode } from "./spec.ts";

/** A graph with constant-time look-ups. */
export class GraphIndex {
  readonly graph: Graph;
  readonly #nodes = new Map<string, GraphNode>();
  readonly #outgoing = new Map<string, GraphEdge[]>();

  constructor(graph: Graph) {
    this.graph = graph;
    for (const node of graph.nodes) {
      this.#nodes.set(node.id, node);
      this.#outgoing.set(node.id, []);
    }
    for (const edge of graph.edges) this.#outgoing.get(edge.from)?.push(edge);
  }

  find(id: string): GraphNode | undefined {
    return this.#nodes.get(id);
  }

  node(id: string): GraphNode {
    const node = this.#nodes.get(id);
    if (!node) throw new Error(`The workflow has no node "${id}".`);
    return node;
  }

  start(): GraphNode | undefined {
    return this.graph.nodes.find(({ kind }) => kind === "start");
  }

  outgoing(id: string): readonly GraphEdge[] {
    return this.#outgoing.get(id) ?? [];
  }

  /** The nodes that one or more edges lead to from any of `ids`. */
  reachableFrom(ids: readonly string[]): Set<string> {
    const reached = new Set(ids.flatMap((id) => this.outgoing(id).map(({ to }) => to)));
    for (const id of reached) for (const { to } of this.outgoing(id)) reached.add(to);
    return reached;
  }
}

export function usesModel({ kind }: GraphNode): boolean {
  return kind === "agent" || kind === "prompt";
}

export function labelOf(node: GraphNode): string {
  return node.attrs.label ?? node.id;
}

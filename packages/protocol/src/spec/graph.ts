import type { Graph, GraphEdge, GraphNode, NodeKind } from "./run-spec.ts";

export function startOf(graph: Graph): GraphNode | undefined {
  return graph.nodes.find(({ kind }) => kind === "start");
}

/** A graph and its child workflows, with constant-time look-ups. */
export class GraphIndex {
  readonly graph: Graph;
  readonly #nodes = new Map<string, { node: GraphNode; owner: Graph; outgoing: GraphEdge[] }>();

  constructor(graph: Graph) {
    this.graph = graph;
    this.#add(graph);
  }

  find(id: string): GraphNode | undefined {
    return this.#nodes.get(id)?.node;
  }

  node(id: string): GraphNode {
    const node = this.find(id);
    if (!node) throw new Error(`The workflow has no node "${id}".`);
    return node;
  }

  /** The graph or child workflow whose attributes hold for this node. */
  ownerOf(id: string): Graph {
    return this.#nodes.get(id)?.owner ?? this.graph;
  }

  allNodes(): GraphNode[] {
    return [...this.#nodes.values()].map(({ node }) => node);
  }

  start(): GraphNode | undefined {
    return startOf(this.graph);
  }

  outgoing(id: string): readonly GraphEdge[] {
    return this.#nodes.get(id)?.outgoing ?? [];
  }

  /** Where a failure at this node, or its unmet goal gate, sends the run. */
  retryTargetOf(id: string): GraphNode | undefined {
    const owners = [this.node(id).attrs, this.ownerOf(id).attrs];
    const named = owners.flatMap(({ retry_target, fallback_retry_target }) => [retry_target, fallback_retry_target]);
    return named.map((target) => this.find(target ?? "")).find(Boolean);
  }

  /** The nodes that may run after any of `ids`: along edges, at retry targets, and inside child workflows. */
  reachableFrom(ids: readonly string[]): Set<string> {
    const after = (id: string): string[] => {
      const node = this.find(id);
      const jumps = node ? [this.retryTargetOf(id), node.child && startOf(node.child)] : [];
      return [...this.outgoing(id).map(({ to }) => to), ...jumps.flatMap((target) => target?.id ?? [])];
    };
    const reached = new Set(ids.flatMap(after));
    for (const id of reached) for (const next of after(id)) reached.add(next);
    return reached;
  }

  #add(owner: Graph): void {
    for (const node of owner.nodes) this.#nodes.set(node.id, { node, owner, outgoing: [] });
    for (const edge of owner.edges) this.#nodes.get(edge.from)?.outgoing.push(edge);
    for (const { child } of owner.nodes) if (child) this.#add(child);
  }
}

export function usesModel({ kind, attrs }: GraphNode): boolean {
  return kind === "agent" || kind === "prompt" || (kind === "parallel.fan_in" && attrs.prompt !== undefined);
}

/** Such a stage only waits for the stages inside it. */
export function isContainer(kind: NodeKind): boolean {
  return kind === "parallel" || kind === "stack.manager_loop";
}

export function labelOf(node: GraphNode): string {
  return node.attrs.label ?? node.id;
}

export function classesOf({ attrs }: GraphNode): string[] {
  return attrs.class?.split(/[\s,]+/).filter(Boolean) ?? [];
}

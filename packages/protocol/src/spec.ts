import * as z from "zod";
import { Count } from "./shapes.ts";

/** Milliseconds. The workflow reader recognises this schema and converts what people write. */
export const Duration = z.number().nonnegative();
const Text = z.string();

export const NodeKind = z.enum(["start", "exit", "agent", "prompt", "command", "human"]);
export type NodeKind = z.infer<typeof NodeKind>;

export const GraphAttributes = z
  .object({ goal: Text, default_model: Text, default_provider: Text, max_node_visits: Count })
  .partial();
export type GraphAttributes = z.infer<typeof GraphAttributes>;

export const NodeAttributes = z
  .object({
    label: Text,
    shape: Text,
    type: Text,
    timeout: Duration,
    max_visits: Count,
    prompt: Text,
    model: Text,
    provider: Text,
    max_tokens: z.int().positive(),
    fidelity: z.enum(["compact", "truncate"]),
    script: Text,
    "human.default_choice": Text,
  })
  .partial();
export type NodeAttributes = z.infer<typeof NodeAttributes>;

export const EdgeAttributes = z
  .object({ label: Text, condition: Text, weight: z.number(), freeform: z.boolean() })
  .partial();
export type EdgeAttributes = z.infer<typeof EdgeAttributes>;

export const GraphNode = z.object({ id: z.string(), kind: NodeKind, attrs: NodeAttributes });
export type GraphNode = z.infer<typeof GraphNode>;

export const GraphEdge = z.object({ from: z.string(), to: z.string(), attrs: EdgeAttributes });
export type GraphEdge = z.infer<typeof GraphEdge>;

export const Graph = z.object({
  name: z.string(),
  attrs: GraphAttributes,
  nodes: z.array(GraphNode),
  edges: z.array(GraphEdge),
});
export type Graph = z.infer<typeof Graph>;

export const RunSettings = z.object({ model: z.string().optional(), provider: z.string().optional() });
export type RunSettings = z.infer<typeof RunSettings>;

/** Everything a run needs apart from its environment. No workflow file is read once it exists. */
export const RunSpec = z.object({
  name: z.string().min(1).optional(),
  goal: z.string(),
  graph: Graph,
  settings: RunSettings,
  labels: z.record(z.string(), z.string()),
  workflow_slug: z.string(),
  workflow_source: z.string(),
  source_directory: z.string().startsWith("/"),
  repository_root: z.string().optional(),
  in_place: z.boolean(),
});
export type RunSpec = z.infer<typeof RunSpec>;

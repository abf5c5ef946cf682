import { type ModelChoice, resolveModel, SCRIPTED } from "@fabro/protocol/models";
import type { Graph, GraphNode, RunSettings } from "@fabro/protocol/spec";

/** A node's own model outranks the run's, which outranks the graph's default. */
export function modelOf({ attrs }: GraphNode, graph: Graph, settings: RunSettings): ModelChoice {
  // Whoever asks for the scripted model means to spend nothing, whatever a node names.
  if (settings.model === SCRIPTED) return resolveModel(SCRIPTED);
  const fallbackProvider = settings.provider ?? graph.attrs.default_provider;
  if (attrs.model !== undefined) return resolveModel(attrs.model, attrs.provider, fallbackProvider);
  if (settings.model !== undefined)
    return resolveModel(settings.model, attrs.provider ?? settings.provider, fallbackProvider);
  return resolveModel(graph.attrs.default_model, attrs.provider ?? fallbackProvider);
}

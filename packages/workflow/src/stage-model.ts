import type { GraphIndex } from "@fabro/protocol/graph";
import { type ModelChoice, resolveModel, SCRIPTED } from "@fabro/protocol/models";
import type { GraphNode, RunSettings } from "@fabro/protocol/spec";

/** A node's own model outranks the run's, which outranks the graph's default. */
export function modelOf({ id, attrs }: GraphNode, index: GraphIndex, settings: RunSettings): ModelChoice {
  const [own, root] = [index.ownerOf(id).attrs, index.graph.attrs];
  // Whoever asks for the scripted model means to spend nothing, whatever a node names.
  if (settings.model === SCRIPTED) return resolveModel(SCRIPTED);
  const fallbackProvider = settings.provider ?? own.default_provider ?? root.default_provider;
  if (attrs.model !== undefined) return resolveModel(attrs.model, attrs.provider, fallbackProvider);
  if (settings.model !== undefined)
    return resolveModel(settings.model, attrs.provider ?? settings.provider, fallbackProvider);
  return resolveModel(own.default_model ?? root.default_model, attrs.provider ?? settings.provider, fallbackProvider);
}

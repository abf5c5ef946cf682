import type { Catalog, ModelChoice } from "@fabro/models";
import { type GraphIndex, type GraphNode, type RunSettings, SCRIPTED } from "@fabro/protocol";

/** A node's own model outranks the run's, which outranks the graph's default. */
export function modelOf(
  { id, attrs }: Pick<GraphNode, "id" | "attrs">,
  index: GraphIndex,
  settings: RunSettings,
  catalog: Catalog,
): ModelChoice {
  const [own, root] = [index.ownerOf(id).attrs, index.graph.attrs];
  // Asking for the scripted model means spending nothing, so it overrides a node's own model.
  if (settings.model === SCRIPTED) return catalog.resolve(SCRIPTED);
  const { resolved_models = {} } = settings;
  if (Object.hasOwn(resolved_models, id)) return resolved_models[id] as ModelChoice;
  const fallbackProvider = settings.provider ?? own.default_provider ?? root.default_provider;
  if (attrs.model !== undefined) return catalog.resolve(attrs.model, attrs.provider, fallbackProvider);
  const model = settings.model ?? own.default_model ?? root.default_model;
  // A node that names only a provider cannot mean another provider's model.
  const isForeign =
    attrs.provider !== undefined && model !== undefined && catalog.belongsElsewhere(model, attrs.provider);
  return catalog.resolve(isForeign ? undefined : model, attrs.provider ?? settings.provider, fallbackProvider);
}

/** A hook's own model, else Haiku if it is usable here, else the run's model. */
export function hookModelOf(
  model: string | undefined,
  index: GraphIndex,
  settings: RunSettings,
  catalog: Catalog,
): ModelChoice {
  const { resolved_hook_models = {} } = settings;
  if (Object.hasOwn(resolved_hook_models, model ?? "")) return resolved_hook_models[model ?? ""] as ModelChoice;
  const hasSmall = catalog.problemWith(catalog.resolve("haiku")) === undefined;
  return modelOf({ id: "", attrs: { model: model ?? (hasSmall ? "haiku" : undefined) } }, index, settings, catalog);
}

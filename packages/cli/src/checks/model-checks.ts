import { Catalog, factsOf, type ModelChoice, retirementOf } from "@fabro/models";
import { GraphIndex, NO_TOKENS, PROGRAM_DEFAULT_MODEL, type RunSettings } from "@fabro/protocol";
import type { LoadedWorkflow } from "@fabro/workflow";
import { hookModelOf } from "@fabro/workflow/runtime";
import { agentsOf, programProblems } from "./agent-checks.ts";

type Use = ModelChoice & { speed?: string };

const distinct = (uses: readonly Use[]): Use[] => [...new Map(uses.map((use) => [JSON.stringify(use), use])).values()];

/** Reports why the workflow's models cannot be used here, and warns of each fallback that will be skipped. */
export async function checkModels(loaded: LoadedWorkflow): Promise<{ problem?: string; warnings: string[] }> {
  const { graph, settings, env } = loaded;
  if (settings.dry_run) return { warnings: [] };
  const [index, catalog] = [new GraphIndex(graph), new Catalog(env)];
  const agents = agentsOf(loaded);

  const ofStages = distinct(
    agents.flatMap(({ node, program, provider, model }) =>
      program ? [] : { provider, model, speed: node.attrs.speed ?? settings.speed },
    ),
  );
  const ofHooks = (settings.hooks ?? []).flatMap(({ action }) =>
    action.type === "model" ? hookModelOf(action.model, index, settings, catalog) : [],
  );
  const fallbacks = distinct(
    ofStages.flatMap((use) => catalog.fallbacksOf(use, settings).map((choice) => ({ ...choice, speed: use.speed }))),
  );
  const problemsOf = (uses: readonly Use[]): string[] => [
    ...new Set(uses.flatMap((use) => catalog.problemWith(use) ?? [])),
  ];
  const warnings = problemsOf(fallbacks).map((problem) => `A fallback is left out. ${problem}`);
  warnings.push(...new Set([...agents, ...ofHooks, ...fallbacks].flatMap(({ model }) => retirementOf(model) ?? [])));
  const problems = [...(await programProblems(loaded, agents)), ...problemsOf([...ofStages, ...ofHooks])];
  if (problemsOf(ofStages).length > 0) problems.push("For other providers and their keys, run: fabro model list");
  if (problems.length > 0 || settings.max_cost_usd === undefined)
    return { problem: problems.join("\n") || undefined, warnings };

  const runs = (wanted: string): boolean => agents.some(({ program }) => program === wanted);
  if (runs("exec")) {
    const problem = "A program run by backend=exec reports no cost, so --max-cost cannot limit it. Use --no-max-cost.";
    return { problem, warnings };
  }
  if (runs("acp")) warnings.push("--max-cost limits an ACP agent only if it reports its cost.");
  // Claude Code, Codex and Gemini CLI use their vendors' models, of which some always have a price.
  const usable: Use[] = [...ofStages, ...ofHooks, ...fallbacks.filter((use) => !catalog.problemWith(use))];
  for (const use of usable) {
    const { costOf, highestCostOf } = await factsOf(catalog, use, use.speed);
    if ((costOf(NO_TOKENS) ?? highestCostOf(NO_TOKENS)) !== undefined) continue;
    const where = `[llm.providers.${use.provider}.models."${use.model}".costs]`;
    const problem = `The price of ${use.model} is unknown, so --max-cost cannot limit it.\nUse --no-max-cost with --max-total-tokens, or set its price under ${where} in your settings.toml.`;
    return { problem, warnings };
  }
  return { warnings };
}

/** What the names of the run's models mean today, as settings. A program that chooses its own model has none. */
export function resolvedModels(loaded: LoadedWorkflow): RunSettings {
  const { graph, settings, env } = loaded;
  const [index, catalog] = [new GraphIndex(graph), new Catalog(env)];
  const chosen = agentsOf(loaded).filter(
    ({ command, model }) => command === undefined && model !== PROGRAM_DEFAULT_MODEL,
  );
  const ofHooks = settings.hooks?.flatMap(({ action }) =>
    action.type === "model" ? [[action.model ?? "", hookModelOf(action.model, index, settings, catalog)]] : [],
  );
  const fallbacks =
    settings.fallbacks && chosen.map((use) => [`${use.provider}/${use.model}`, catalog.fallbacksOf(use, settings)]);
  return {
    resolved_models: Object.fromEntries(chosen.map(({ node, provider, model }) => [node.id, { provider, model }])),
    resolved_hook_models: ofHooks && Object.fromEntries(ofHooks),
    resolved_fallbacks: fallbacks && Object.fromEntries(fallbacks),
  };
}

/** The nodes that are known to take no images, each with the name of its model or program. */
export function textOnlyNodes(loaded: LoadedWorkflow): Record<string, string> | undefined {
  const catalog = new Catalog(loaded.env);
  const named = agentsOf(loaded).flatMap(({ node, program, ...choice }) => {
    if (program === "exec") return [[node.id, "backend=exec"]];
    return program || catalog.canSee(choice) ? [] : [[node.id, choice.model]];
  });
  return named.length > 0 ? Object.fromEntries(named) : undefined;
}

/** Why no stage of the workflow would see an image; undefined if one would. */
export function imageProblem(loaded: LoadedWorkflow): string | undefined {
  const names = Object.values(textOnlyNodes(loaded) ?? {});
  if (names.length < agentsOf(loaded).length) return undefined;
  if (names.length === 0) return "No stage of this workflow has a model, so nothing would see the image.";
  return `${[...new Set(names)].join(" and ")} cannot see images. Choose another model with --model.`;
}

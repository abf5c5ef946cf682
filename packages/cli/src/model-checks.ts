import { NO_TOKENS } from "@fabro/protocol/billing";
import { GraphIndex, usesModel } from "@fabro/protocol/graph";
import { Catalog, type ModelChoice } from "@fabro/protocol/models";
import { factsOf } from "@fabro/protocol/prices";
import type { LoadedWorkflow } from "@fabro/workflow/load";
import { hookModelOf, modelOf } from "@fabro/workflow/stage-model";

type Use = ModelChoice & { speed?: string };

const distinct = (uses: readonly Use[]): Use[] => [...new Map(uses.map((use) => [JSON.stringify(use), use])).values()];

/** Why the workflow's models cannot be used here, and which fallbacks it will have to do without. */
export async function checkModels({
  graph,
  settings,
  env,
}: LoadedWorkflow): Promise<{ problem?: string; warnings: string[] }> {
  if (settings.dry_run) return { warnings: [] };
  const [index, catalog] = [new GraphIndex(graph), new Catalog(env)];
  const nodes = index.allNodes().filter(usesModel);
  const foreign = nodes.find(({ kind, attrs: { backend = "api" } }) => kind === "agent" && backend !== "api");
  if (foreign)
    return {
      problem: `"${foreign.id}" asks for the backend ${foreign.attrs.backend}, and fabro has only its built-in agent.`,
      warnings: [],
    };

  const ofStages = distinct(
    nodes.map((node) => ({ ...modelOf(node, index, settings, catalog), speed: node.attrs.speed ?? settings.speed })),
  );
  const ofHooks = (settings.hooks ?? []).flatMap(({ action }) =>
    action.type === "model" ? hookModelOf(action.model, index, settings, catalog) : [],
  );
  const fallbacks = distinct(
    ofStages.flatMap((use) =>
      catalog
        .chainOf(use, settings.fallbacks)
        .slice(1)
        .map((choice) => ({ ...choice, speed: use.speed })),
    ),
  );
  const problemsOf = (uses: readonly Use[]): string[] => [
    ...new Set(uses.flatMap((use) => catalog.problemWith(use) ?? [])),
  ];
  const warnings = problemsOf(fallbacks).map(
    (problem) => `A fallback is left out. ${problem.replace(" Set it and run again.", "")}`,
  );
  const problems = problemsOf([...ofStages, ...ofHooks]);
  if (problems.length > 0 || settings.max_cost_usd === undefined)
    return { problem: problems.join("\n") || undefined, warnings };

  const usable: Use[] = [...ofStages, ...ofHooks, ...fallbacks.filter((use) => !catalog.problemWith(use))];
  for (const use of usable) {
    if ((await factsOf(catalog, use, use.speed)).costOf(NO_TOKENS) !== undefined) continue;
    const where = `[llm.providers.${use.provider}.models."${use.model}".costs]`;
    const problem = `The price of ${use.model} is unknown, so --max-cost cannot hold it.\nUse --no-max-cost with --max-total-tokens, or set its price under ${where} in your settings.toml.`;
    return { problem, warnings };
  }
  return { warnings };
}

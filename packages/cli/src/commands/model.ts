import { Catalog, factsOf, isSetUp, type ModelChoice, providerId } from "@fabro/models";
import { type Environment, FabroError, formatTokens, formatUsd, NO_TOKENS } from "@fabro/protocol";
import PQueue from "p-queue";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import type { Roles } from "../roles.ts";
import { callerEnvironment } from "../submit/submission.ts";
import { table } from "../views/table.ts";

type Options = GlobalOptions & { provider?: string };

/** A cloud repeats its vendors' models, so it is listed only if it is set up or named. */
function modelsOf(catalog: Catalog, env: Environment, only: string | undefined): ModelChoice[] {
  if (only !== undefined && !catalog.hasProvider(only))
    throw new FabroError(
      "usage",
      `There is no provider "${only}". There are: ${[...catalog.providers.keys()].join(", ")}.`,
    );
  return [...catalog.providers]
    .filter(([id, provider]) =>
      only === undefined ? !provider.cloud || isSetUp(provider, env) : id === providerId(only),
    )
    .flatMap(([provider, { models }]) => Object.keys(models).map((model) => ({ provider, model })));
}

export async function list(options: Options & { query?: string }): Promise<void> {
  const env = callerEnvironment();
  const catalog = new Catalog(env);
  const isWanted = (choice: ModelChoice): boolean =>
    [choice.model, ...catalog.aliasesOf(choice)].some((name) =>
      name.toLowerCase().includes(options.query?.toLowerCase() ?? ""),
    );
  const models = await Promise.all(
    modelsOf(catalog, env, options.provider)
      .filter(isWanted)
      .map(async (choice) => {
        const { contextWindow, costOf } = await factsOf(catalog, choice);
        // Price a small request and scale it up, since some models charge a higher rate for long requests.
        const perMillion = (kind: "input_tokens" | "output_tokens"): number | null => {
          const nanos = costOf({ ...NO_TOKENS, [kind]: 1000 });
          return nanos === undefined ? null : nanos / 1e6;
        };
        return {
          id: choice.model,
          provider: choice.provider,
          aliases: catalog.aliasesOf(choice),
          limits: { context_window: contextWindow ?? null },
          costs: { input_cost_per_mtok: perMillion("input_tokens"), output_cost_per_mtok: perMillion("output_tokens") },
          configured: catalog.problemWith(choice) === undefined,
        };
      }),
  );
  const rows = models.map(({ id, provider, aliases, limits, costs, configured }) => [
    id,
    provider,
    aliases[0] ?? "-",
    limits.context_window === null ? "unknown" : formatTokens(limits.context_window),
    ...Object.values(costs).map((usd) => formatUsd(usd && usd * 1e6)),
    configured ? "ready" : `needs ${catalog.providers.get(provider)?.keyVariables[0]}`,
  ]);
  printEither(options, models, table([["MODEL", "PROVIDER", "ALIAS", "WINDOW", "IN/M", "OUT/M", "KEY"], ...rows]));
  if (!options.json) printProgress("Name any other model as PROVIDER/MODEL, such as ollama/qwen3.", "dim");
}

export function tester({
  probeModel,
}: Roles): (options: Options & { model?: string; jobs: number; deep?: boolean }) => Promise<number> {
  return async (options) => {
    const env = callerEnvironment();
    const catalog = new Catalog(env);
    const listed = modelsOf(catalog, env, options.provider);
    const isNamed = (options.model ?? options.provider) !== undefined;
    const wanted =
      options.model === undefined
        ? listed.filter(({ provider }, index) => isNamed || listed[index - 1]?.provider !== provider)
        : [catalog.resolve(options.model, options.provider)];
    const test = async (choice: ModelChoice): Promise<ModelChoice & { result: string; error?: string }> => {
      const problem = catalog.problemWith(choice);
      if (problem && !isNamed) return { ...choice, result: "skip", error: problem };
      const error = problem ?? (await probeModel(choice, env, options.deep === true));
      return { ...choice, result: error === undefined ? "pass" : "fail", error };
    };
    const results = await new PQueue({ concurrency: options.jobs }).addAll(wanted.map((choice) => () => test(choice)));
    const [failures = 0, skipped = 0] = ["fail", "skip"].map(
      (kind) => results.filter(({ result }) => result === kind).length,
    );
    const rows = results.map(({ provider, model, result, error }) => [model, provider, result, error ?? ""]);
    printEither(
      options,
      { results, total: results.length, failures, skipped },
      table([["MODEL", "PROVIDER", "RESULT", ""], ...rows]),
    );
    if (skipped === results.length) printProgress("No model was tried. Set a key, or name one with --model.", "yellow");
    return failures > 0 || skipped === results.length ? EXIT.failure : EXIT.ok;
  };
}

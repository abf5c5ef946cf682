import { SCRIPTED, type Tokens } from "@fabro/protocol";
import type { Catalog, ModelChoice } from "./catalog.ts";

/** For an unlisted model. If too low, compaction comes early; if too high, the provider's error starts it. */
const DEFAULT_CONTEXT_WINDOW = 128_000;
const GEMINI_CONTEXT_WINDOW = 1_000_000;
/** The price list lacks Anthropic's fast mode, which has cost up to this many times the usual price. */
const FAST_MODE_FACTOR = 6;

export interface ModelFacts {
  contextWindow: number;
  /** In billionths of a dollar, so that every listed token price is an integer. Undefined if the price is unknown. */
  costOf(tokens: Tokens): number | undefined;
  /**
   * What a cap counts where `costOf` is unknown: the cost with the provider's most expensive model.
   * Undefined if none of the provider's models has a price.
   */
  highestCostOf(tokens: Tokens): number | undefined;
}

/** A model's context window and prices, from the user's settings or else the large, lazily loaded price list. */
export async function factsOf(catalog: Catalog, choice: ModelChoice, speed?: string): Promise<ModelFacts> {
  if (choice.provider === SCRIPTED)
    return { contextWindow: Number.POSITIVE_INFINITY, costOf: () => 0, highestCostOf: () => 0 };
  const { apiId = choice.model, contextWindow, prices } = catalog.settingsOf(choice);
  const { pricedAs, wire } = catalog.providers.get(choice.provider) ?? {};
  const { calcPrice } = await import("@pydantic/genai-prices");
  const priceContext = speed === "fast" && wire === "openai" ? { service_tier: "priority" } : undefined;
  const isFastMode = speed === "fast" && wire === "anthropic";

  function costWith(priced: ModelChoice, tokens: Tokens): number | undefined {
    const { apiId = priced.model, prices } = catalog.settingsOf(priced);
    const { pricedAs: providerId, isFree } = catalog.providers.get(priced.provider) ?? {};
    const { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens } = tokens;
    const output = output_tokens + reasoning_tokens;
    if (prices) {
      const cached =
        cache_read_tokens * (prices.cacheRead ?? prices.input) +
        cache_write_tokens * (prices.cacheWrite ?? prices.input);
      return Math.round((input_tokens * prices.input + cached + output * prices.output) * 1000);
    }
    if (isFree) return 0;
    if (providerId === undefined) return undefined;
    const usage = {
      input_tokens: input_tokens + cache_read_tokens + cache_write_tokens,
      cache_read_tokens,
      cache_write_tokens,
      output_tokens: output,
    };
    const price = calcPrice(usage, apiId, { providerId, priceContext });
    return price && Object.keys(price.model_price).length > 0 ? Math.round(price.total_price * 1e9) : undefined;
  }

  // Behind a gateway, a model has its listed context window but an unknown price.
  const listedWindow = calcPrice({}, apiId, { providerId: pricedAs })?.model.context_window;
  return {
    contextWindow:
      contextWindow ?? listedWindow ?? (wire === "gemini" ? GEMINI_CONTEXT_WINDOW : DEFAULT_CONTEXT_WINDOW),
    costOf: (tokens) => (isFastMode && !prices ? undefined : costWith(choice, tokens)),
    highestCostOf(tokens) {
      const own = isFastMode ? costWith(choice, tokens) : undefined;
      const costs =
        own === undefined
          ? modelsOfSameProvider(catalog, choice).flatMap((other) => costWith(other, tokens) ?? [])
          : [own];
      return costs.length === 0 ? undefined : Math.max(...costs) * (isFastMode ? FAST_MODE_FACTOR : 1);
    },
  };
}

/** The models that the catalog lists for the same provider. OpenRouter sells every vendor's. */
function modelsOfSameProvider({ providers }: Catalog, choice: ModelChoice): ModelChoice[] {
  return [...providers]
    .filter(([id]) => id === choice.provider || choice.provider === "openrouter")
    .flatMap(([provider, { models }]) => Object.keys(models).map((model) => ({ provider, model })));
}

import type { Catalog, ModelChoice } from "./models.ts";
import { SCRIPTED } from "./providers.ts";
import type { Tokens } from "./shapes.ts";

/** For a model that the price list lacks. Too low only compacts early, and too high is caught by the provider's error. */
const USUAL_WINDOW = 128_000;
const GEMINI_WINDOW = 1_000_000;

export interface ModelFacts {
  contextWindow: number;
  /** Billionths of a dollar, in which every listed price of a token is whole. Undefined if the price is unknown. */
  costOf(tokens: Tokens): number | undefined;
}

/** What the user's settings say of a model, else the bundled price list, which is large and so is loaded only here. */
export async function factsOf(catalog: Catalog, choice: ModelChoice, speed?: string): Promise<ModelFacts> {
  if (choice.provider === SCRIPTED) return { contextWindow: Number.POSITIVE_INFINITY, costOf: () => 0 };
  const { apiId = choice.model, contextWindow, prices } = catalog.settingsOf(choice);
  const { pricedAs: providerId, wire } = catalog.providers.get(choice.provider) ?? {};
  const { calcPrice } = await import("@pydantic/genai-prices");
  const priceContext = speed === "fast" && wire === "openai" ? { service_tier: "priority" } : undefined;
  // Behind a gateway the same model has the same window, but who knows what price.
  const listedWindow = calcPrice({}, apiId, { providerId })?.model.context_window;
  return {
    contextWindow: contextWindow ?? listedWindow ?? (wire === "gemini" ? GEMINI_WINDOW : USUAL_WINDOW),
    costOf({ input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens }) {
      const output = output_tokens + reasoning_tokens;
      if (prices) {
        const cached =
          cache_read_tokens * (prices.cacheRead ?? prices.input) +
          cache_write_tokens * (prices.cacheWrite ?? prices.input);
        return Math.round((input_tokens * prices.input + cached + output * prices.output) * 1000);
      }
      // The list does not have the prices of Anthropic's fast mode.
      if (providerId === undefined || (speed === "fast" && wire === "anthropic")) return undefined;
      const usage = {
        input_tokens: input_tokens + cache_read_tokens + cache_write_tokens,
        cache_read_tokens,
        cache_write_tokens,
        output_tokens: output,
      };
      const price = calcPrice(usage, apiId, { providerId, priceContext });
      return price && Object.keys(price.model_price).length > 0 ? Math.round(price.total_price * 1e9) : undefined;
    },
  };
}

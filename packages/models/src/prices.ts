import { SCRIPTED, type Tokens } from "@fabro/protocol";
import type { Catalog, ModelChoice } from "./catalog.ts";
import { type ListedModel, listingOf, type Prices } from "./model-table.ts";

/** Where no list has the price of a fast mode. Anthropic's has cost up to this many times the usual price. */
const FAST_MODE_FACTOR = 6;

type PriceList = typeof import("@pydantic/genai-prices");

export interface ModelFacts {
  /** Undefined if neither the settings nor a list has it. */
  contextWindow: number | undefined;
  /** In billionths of a dollar, so that every listed token price is an integer. Undefined if the price is unknown. */
  costOf(tokens: Tokens): number | undefined;
  /**
   * What a cap counts where `costOf` is unknown: the cost with the provider's most expensive model.
   * Undefined if none of the provider's models has a price.
   */
  highestCostOf(tokens: Tokens): number | undefined;
}

const inputOf = (tokens: Tokens): number => tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens;

function costAt({ input, output, cacheRead = input, cacheWrite = input }: Prices, tokens: Tokens): number {
  const cached = tokens.cache_read_tokens * cacheRead + tokens.cache_write_tokens * cacheWrite;
  return Math.round(
    (tokens.input_tokens * input + cached + (tokens.output_tokens + tokens.reasoning_tokens) * output) * 1000,
  );
}

/** Behind a gateway or a router, a model has its listed context window but not its listed price. */
function listingWithPrices(catalog: Catalog, choice: ModelChoice): ListedModel | undefined {
  const { pricedAs } = catalog.providers.get(choice.provider) ?? {};
  if (pricedAs === undefined || pricedAs === "openrouter") return undefined;
  return listingOf(choice.model) ?? listingOf(catalog.apiIdOf(choice));
}

function costInPriceList(
  list: PriceList,
  id: string,
  providerId: string,
  tokens: Tokens,
  tier?: string,
): number | undefined {
  const { cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens } = tokens;
  const usage = {
    input_tokens: inputOf(tokens),
    cache_read_tokens,
    cache_write_tokens,
    output_tokens: output_tokens + reasoning_tokens,
  };
  const price = list.calcPrice(usage, id, { providerId, priceContext: tier ? { service_tier: tier } : undefined });
  return price && Object.keys(price.model_price).length > 0 ? Math.round(price.total_price * 1e9) : undefined;
}

/** A model's context window and prices: from the user's settings, the table of models, or else a larger price list. */
export async function factsOf(catalog: Catalog, choice: ModelChoice, speed?: string): Promise<ModelFacts> {
  if (choice.provider === SCRIPTED)
    return { contextWindow: Number.POSITIVE_INFINITY, costOf: () => 0, highestCostOf: () => 0 };
  const own = catalog.settingsOf(choice);
  const provider = catalog.providers.get(choice.provider);
  const wire = catalog.wireOf(choice);
  const isFast = speed === "fast" && (wire === "anthropic" || wire === "openai");
  // The list takes 50 ms to load.
  const list = isFast || !listingWithPrices(catalog, choice) ? await import("@pydantic/genai-prices") : undefined;

  function usualCostWith(priced: ModelChoice, tokens: Tokens): number | undefined {
    const { prices } = catalog.settingsOf(priced);
    const { pricedAs, isFree } = catalog.providers.get(priced.provider) ?? {};
    if (prices) return costAt(prices, tokens);
    if (isFree) return 0;
    const { prices: listed, longPrices } = listingWithPrices(catalog, priced) ?? {};
    if (listed) return costAt(longPrices && inputOf(tokens) > longPrices.aboveTokens ? longPrices : listed, tokens);
    return list && pricedAs ? costInPriceList(list, catalog.apiIdOf(priced), pricedAs, tokens) : undefined;
  }

  function costOf(tokens: Tokens): number | undefined {
    if (!isFast || own.prices) return usualCostWith(choice, tokens);
    const isListed = list && wire === "openai" && provider?.pricedAs === "openai";
    return isListed ? costInPriceList(list, catalog.apiIdOf(choice), "openai", tokens, "priority") : undefined;
  }

  const listedWindow = list?.calcPrice({}, catalog.apiIdOf(choice), { providerId: provider?.pricedAs })?.model
    .context_window;
  // A local server has a window of its own, whatever the model could do.
  const known = provider?.isFree ? undefined : (catalog.capabilitiesOf(choice)?.contextWindow ?? listedWindow);
  return {
    contextWindow: own.contextWindow ?? known,
    costOf,
    highestCostOf(tokens) {
      const usual = isFast ? usualCostWith(choice, tokens) : undefined;
      const costs =
        usual === undefined
          ? modelsOfSameProvider(catalog, choice).flatMap((other) => usualCostWith(other, tokens) ?? [])
          : [usual];
      return costs.length === 0 ? undefined : Math.max(...costs) * (isFast ? FAST_MODE_FACTOR : 1);
    },
  };
}

/** The models that the catalog lists for the same provider. OpenRouter sells every vendor's. */
function modelsOfSameProvider({ providers }: Catalog, choice: ModelChoice): ModelChoice[] {
  return [...providers]
    .filter(([id]) => id === choice.provider || choice.provider === "openrouter")
    .flatMap(([provider, { models }]) => Object.keys(models).map((model) => ({ provider, model })));
}

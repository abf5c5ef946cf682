import type { ModelChoice } from "@fabro/models";
import { CHARACTERS_PER_TOKEN, type Models, type ReplyProgress } from "@fabro/models/client";
import {
  addTokens,
  billed,
  type EventDraft,
  NO_TOKENS,
  type PropertiesOf,
  stageScopeOf,
  type Tokens,
} from "@fabro/protocol";

export type Bill = Omit<PropertiesOf<"agent.usage">, "visit">;

/** How large a request is thought to be, from the provider's count of the one before. */
export interface ExpectedInput {
  total: number;
  cached: number;
}

/** Estimates the input tokens of a request, before the provider has reported any. */
export function estimateInput(bySize: number, expected?: ExpectedInput): Tokens {
  const { total, cached } = expected ?? { total: bySize, cached: 0 };
  return {
    ...NO_TOKENS,
    input_tokens: total - cached,
    cache_read_tokens: cached,
    total_tokens: total,
    estimated: true,
  };
}

export function hasInput({ input_tokens, cache_read_tokens, cache_write_tokens }: Tokens): boolean {
  return input_tokens + cache_read_tokens + cache_write_tokens > 0;
}

/** What the provider has reported of a request, with estimates for the rest. */
export function estimateUsage(input: Tokens, { tokens = NO_TOKENS, characters }: ReplyProgress): Tokens {
  const streamed = Math.ceil(characters / CHARACTERS_PER_TOKEN);
  const unreported = Math.max(0, streamed - tokens.output_tokens - tokens.reasoning_tokens);
  const output = { ...NO_TOKENS, output_tokens: unreported, total_tokens: unreported, estimated: true };
  return addTokens(hasInput(tokens) ? tokens : addTokens(tokens, input), output);
}

/** `usdNanos` is the cost that the provider reported, if it did. */
export async function billFor(models: Models, choice: ModelChoice, tokens: Tokens, usdNanos?: number): Promise<Bill> {
  const { costOf, highestCostOf } = await models.factsOf(choice);
  const cost = usdNanos ?? costOf(tokens);
  return { ...choice, ...billed(tokens, cost, cost === undefined ? highestCostOf(tokens) : undefined) };
}

/** Bills a request whose worker ended before its reply did. */
export async function usageOfLost(
  models: Models,
  started: Extract<EventDraft, { event: "agent.llm.started" }>,
): Promise<EventDraft> {
  const { session_id, parent_session_id } = started;
  const { provider, model, estimated_input, visit } = started.properties;
  const bill = await billFor(models, { provider, model }, estimated_input);
  return {
    ...stageScopeOf(started),
    session_id,
    parent_session_id,
    event: "agent.usage",
    properties: { ...bill, visit },
  };
}

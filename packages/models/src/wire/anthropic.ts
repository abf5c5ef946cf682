import { type AnthropicLanguageModelOptions, createAnthropic } from "@ai-sdk/anthropic";
import type { ReasoningEffort } from "@fabro/protocol";
import { type Capabilities, nearestEffort } from "../model-table.ts";
import { type Adapter, type Connection, withVersion } from "./sdk-model.ts";
import { tokensFrom } from "./sdk-stream.ts";

const BUDGETS: Record<ReasoningEffort, number> = { low: 2048, medium: 8192, high: 16_384, xhigh: 24_576, max: 30_000 };

/** For a model that is in no list. The SDK would allow it only 4,096 tokens, too few to write a file. */
const DEFAULT_LONGEST_REPLY = 32_000;
const CACHED = { anthropic: { cacheControl: { type: "ephemeral" } } };

/** The gateways that have refused a top-level `cache_control`, as those in front of Bedrock and Vertex do. */
const needingMarkers = new Set<string>();

const needsMarkers = ({ provider, options }: Connection): boolean =>
  provider.cloud !== undefined || needingMarkers.has(options.baseURL);

function thinkingOf(
  model: Capabilities | undefined,
  effort: ReasoningEffort | undefined,
): Pick<AnthropicLanguageModelOptions, "thinking" | "effort"> {
  if (!model || model.takesThinkingBudget)
    return effort ? { thinking: { type: "enabled", budgetTokens: BUDGETS[effort] } } : {};
  return {
    thinking: {
      type: "adaptive",
      display: "summarized",
      blockBinding: model.bindsThinking ? { prefixMismatchBehavior: "drop_block" } : undefined,
    },
    effort: nearestEffort(effort, model.efforts),
  };
}

export const adapter: Adapter = {
  takesImagesInResults: true,
  versioned: withVersion("v1"),
  client: ({ options: { apiKey, ...options }, provider, modelId }) =>
    createAnthropic({ ...options, ...(provider.isBearer ? { authToken: apiKey } : { apiKey }) }).messages(modelId),
  // The SDK knows the limits of the older Claude models, which the table has dropped.
  longestReply: ({ capabilities, modelId }) =>
    capabilities?.longestReply ?? (modelId.includes("claude") ? undefined : DEFAULT_LONGEST_REPLY),
  finishPrompt: (connection, prompt) =>
    needsMarkers(connection)
      ? prompt.map((message, at) =>
          message.role === "system" || at === prompt.length - 1 ? { ...message, providerOptions: CACHED } : message,
        )
      : prompt,
  adaptToError(connection, message) {
    if (!message.includes("cache_control") || needsMarkers(connection)) return false;
    needingMarkers.add(connection.options.baseURL);
    return true;
  },
  usageIn(chunk) {
    const usage = (chunk as { message?: { usage?: Record<string, number | null> } }).message?.usage;
    if (!usage) return undefined;
    const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens } = usage;
    return tokensFrom(input_tokens ?? 0, 0, cache_read_input_tokens ?? 0, cache_creation_input_tokens ?? 0);
  },
  options: (connection, { effort }) => ({
    // At the top level, cacheControl caches up to the last block, with no marker that moves through the messages.
    anthropic: {
      cacheControl: needsMarkers(connection) ? undefined : { type: "ephemeral" },
      speed: connection.speed === "fast" ? "fast" : undefined,
      ...thinkingOf(connection.capabilities, effort),
    },
  }),
};

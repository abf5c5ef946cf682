import { type AnthropicLanguageModelOptions, createAnthropic } from "@ai-sdk/anthropic";
import type { ReasoningEffort } from "@fabro/protocol";
import { type Adapter, withVersion } from "./sdk-model.ts";
import { tokensFrom } from "./sdk-stream.ts";

const BUDGETS: Record<ReasoningEffort, number> = { low: 2048, medium: 8192, high: 16_384, xhigh: 24_576, max: 30_000 };

/** 4.6 for claude-opus-4-6, and 0 for a name of another form. A date suffix is not read as a minor version. */
function versionOf(modelId: string): number {
  const [, major = 0, minor = 0] = /claude-[a-z]+-(\d+)(?:[-.](\d)(?!\d))?/.exec(modelId) ?? [];
  return Number(`${major}.${minor}`);
}

function thinkingOf(
  modelId: string,
  effort: ReasoningEffort | undefined,
): Pick<AnthropicLanguageModelOptions, "thinking" | "effort"> {
  const version = versionOf(modelId);
  if (version < 4.6) return effort ? { thinking: { type: "enabled", budgetTokens: BUDGETS[effort] } } : {};
  // These models reject a thinking block whose history has changed, as after a compaction, unless told to drop it.
  const isBound = version >= (modelId.includes("fable") ? 5.1 : 5.5) && !modelId.includes("haiku");
  return {
    thinking: {
      type: "adaptive",
      display: version >= 4.7 ? "summarized" : undefined,
      blockBinding: isBound ? { prefixMismatchBehavior: "drop_block" } : undefined,
    },
    effort: effort === "xhigh" && version < 4.7 ? "high" : effort,
  };
}

export const adapter: Adapter = {
  takesImagesInResults: true,
  versioned: withVersion("v1"),
  client: ({ options, modelId }) => createAnthropic(options).messages(modelId),
  usageIn(chunk) {
    const usage = (chunk as { message?: { usage?: Record<string, number | null> } }).message?.usage;
    if (!usage) return undefined;
    const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens } = usage;
    return tokensFrom(input_tokens ?? 0, 0, cache_read_input_tokens ?? 0, cache_creation_input_tokens ?? 0);
  },
  options: ({ modelId, speed }, { effort }) => ({
    // At the top level, cacheControl caches up to the last block, with no marker that moves through the messages.
    anthropic: {
      cacheControl: { type: "ephemeral" },
      speed: speed === "fast" ? speed : undefined,
      ...thinkingOf(modelId, effort),
    },
  }),
};

import { createGoogleGenerativeAI, type GoogleLanguageModelOptions } from "@ai-sdk/google";
import type { ReasoningEffort } from "@fabro/protocol";
import { type Capabilities, nearestEffort } from "../model-table.ts";
import { type Adapter, withVersion } from "./sdk-model.ts";
import { tokensFrom } from "./sdk-stream.ts";

const BUDGETS: Record<ReasoningEffort, number> = { low: 1024, medium: 8192, high: 24_576, xhigh: 24_576, max: 24_576 };

function thinkingOf(
  model: Capabilities | undefined,
  effort: ReasoningEffort | undefined,
): GoogleLanguageModelOptions["thinkingConfig"] {
  if (model?.takesThinkingBudget) return { includeThoughts: true, thinkingBudget: effort && BUDGETS[effort] };
  // A model that is in no list may not think at all. The SDK takes no level above `high`.
  const levels = (model?.efforts ?? ["low", "high"]).filter((level) => level !== "xhigh" && level !== "max");
  const thinkingLevel = nearestEffort(effort, levels) as (typeof levels)[number] | undefined;
  return model || effort ? { includeThoughts: true, thinkingLevel } : undefined;
}

/** Gemini caches prefixes itself. For another model's tool call, the SDK sends Google's placeholder signature. */
export const adapter: Adapter = {
  versioned: withVersion("v1beta"),
  client: ({ options, modelId, provider }) =>
    // Under this name the SDK leaves out the ids of calls, which Vertex refuses.
    createGoogleGenerativeAI({ ...options, name: provider.cloud && "google.vertex.chat" }).chat(modelId),
  usageIn(chunk) {
    const usage = (chunk as { usageMetadata?: Record<string, number> }).usageMetadata;
    if (!usage?.promptTokenCount) return undefined;
    const {
      promptTokenCount,
      cachedContentTokenCount: cached = 0,
      candidatesTokenCount = 0,
      thoughtsTokenCount = 0,
    } = usage;
    return tokensFrom(promptTokenCount - cached, candidatesTokenCount + thoughtsTokenCount, cached);
  },
  options: ({ capabilities }, { effort }) => ({ google: { thinkingConfig: thinkingOf(capabilities, effort) } }),
};

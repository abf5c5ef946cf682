import { createGoogleGenerativeAI, type GoogleLanguageModelOptions } from "@ai-sdk/google";
import type { ReasoningEffort } from "@fabro/protocol";
import { type Adapter, withVersion } from "./sdk-model.ts";
import { tokensFrom } from "./sdk-stream.ts";

const BUDGETS: Record<ReasoningEffort, number> = { low: 1024, medium: 8192, high: 24_576, xhigh: 24_576, max: 24_576 };

function thinkingOf(
  modelId: string,
  effort: ReasoningEffort | undefined,
): GoogleLanguageModelOptions["thinkingConfig"] {
  if (/^gemma|^gemini-(?:1|2\.0)/.test(modelId)) return undefined;
  if (modelId.startsWith("gemini-2")) return { includeThoughts: true, thinkingBudget: effort && BUDGETS[effort] };
  const isSupported =
    effort === undefined || effort === "low" || (effort === "medium" && !modelId.startsWith("gemini-3-pro"));
  return { includeThoughts: true, thinkingLevel: isSupported ? effort : "high" };
}

/** Gemini caches prefixes itself. For another model's tool call, the SDK sends Google's placeholder signature. */
export const adapter: Adapter = {
  versioned: withVersion("v1beta"),
  client: ({ options, modelId }) => createGoogleGenerativeAI(options).chat(modelId),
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
  options: ({ modelId }, { effort }) => ({ google: { thinkingConfig: thinkingOf(modelId, effort) } }),
};

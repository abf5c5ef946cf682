import { createOpenAI, type OpenAILanguageModelResponsesOptions } from "@ai-sdk/openai";
import type { ReasoningEffort } from "@fabro/protocol";
import { type Adapter, withVersion } from "./sdk-model.ts";

/** The addresses at which this organization may not see summaries of reasoning. */
const withoutSummaries = new Set<string>();

function effortFor(modelId: string, effort: ReasoningEffort): ReasoningEffort {
  const version = Number(/^gpt-(\d+(?:\.\d+)?)/.exec(modelId)?.[1] ?? 0);
  if (effort === "max" && version < 5.6) return effortFor(modelId, "xhigh");
  if (effort === "low" && modelId.endsWith("-pro")) return "medium";
  return effort === "xhigh" && version < 5.2 ? "high" : effort;
}

export const adapter: Adapter = {
  takesImagesInResults: true,
  versioned: withVersion("v1"),
  client: ({ options, modelId, env }) =>
    createOpenAI({
      ...options,
      organization: env.OPENAI_ORG_ID || undefined,
      project: env.OPENAI_PROJECT_ID || undefined,
    }).responses(modelId),
  options: ({ modelId, speed, options }, { effort = "high", cacheKey }) => ({
    openai: {
      // The journal holds the conversation, so the reasoning comes back encrypted and is sent again.
      store: false,
      promptCacheKey: cacheKey,
      reasoningEffort: effortFor(modelId, effort),
      reasoningSummary: withoutSummaries.has(options.baseURL) ? null : "auto",
      serviceTier: speed === "fast" ? "priority" : undefined,
    } satisfies OpenAILanguageModelResponsesOptions,
  }),
  adaptToError({ options: { baseURL } }, message) {
    if (!/verified to generate reasoning summaries/i.test(message) || withoutSummaries.has(baseURL)) return false;
    withoutSummaries.add(baseURL);
    return true;
  },
};

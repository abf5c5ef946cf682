import { createOpenAI, type OpenAILanguageModelResponsesOptions } from "@ai-sdk/openai";
import { nearestEffort } from "../model-table.ts";
import { type Adapter, type Connection, withVersion } from "./sdk-model.ts";

/** The addresses at which this organization may not see summaries of reasoning. */
const withoutSummaries = new Set<string>();

/** The Azure deployments that have refused a reasoning setting. */
const withoutReasoning = new Set<string>();

/** Undefined leaves it to the SDK, which goes by the name. A deployment's name says nothing, so it is tried. */
function reasons({ capabilities, provider, modelId }: Connection): boolean | undefined {
  if (capabilities) return capabilities.efforts.length > 0;
  return provider.cloud && !withoutReasoning.has(modelId);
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
  options: (connection, { effort = "high", cacheKey }) => ({
    openai: {
      // The journal holds the conversation, so the reasoning comes back encrypted and is sent again.
      store: false,
      promptCacheKey: cacheKey,
      forceReasoning: reasons(connection),
      reasoningEffort: nearestEffort(effort, connection.capabilities?.efforts),
      reasoningSummary: withoutSummaries.has(connection.options.baseURL) ? null : "auto",
      serviceTier: connection.speed === "fast" ? "priority" : undefined,
    } satisfies OpenAILanguageModelResponsesOptions,
  }),
  adaptToError(connection, message) {
    const { baseURL } = connection.options;
    if (
      !connection.capabilities &&
      reasons(connection) &&
      /unsupported parameter.*reasoning|encrypted content is not supported/i.test(message)
    ) {
      withoutReasoning.add(connection.modelId);
      return true;
    }
    if (!/verified to generate reasoning summaries/i.test(message) || withoutSummaries.has(baseURL)) return false;
    withoutSummaries.add(baseURL);
    return true;
  },
};

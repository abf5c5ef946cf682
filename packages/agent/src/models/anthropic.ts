import { createAnthropic } from "@ai-sdk/anthropic";
import type { Environment } from "@fabro/protocol/secrets";
import { createFetch } from "./http-fetch.ts";
import { type Model, ModelError } from "./model.ts";
import { toModelError } from "./provider-errors.ts";
import { toSdkPrompt } from "./sdk-prompt.ts";
import { collectReply } from "./sdk-stream.ts";

function baseUrlFrom(env: Environment): string {
  const given = env.ANTHROPIC_BASE_URL?.trim() || "https://api.anthropic.com";
  if (!/^https?:\/\//i.test(given) || !URL.canParse(given)) {
    throw new ModelError(`ANTHROPIC_BASE_URL is "${given}", which is not an http or https URL.`, "deterministic");
  }
  return `${given.replace(/\/+$/, "").replace(/\/v1$/, "")}/v1`;
}

export function anthropicModel(model: string, env: Environment): Model {
  const url = baseUrlFrom(env);
  const apiKey = env.ANTHROPIC_API_KEY?.trim() ?? "";
  const client = createAnthropic({ baseURL: url, apiKey, fetch: createFetch(env) }).messages(model);
  return {
    provider: "anthropic",
    model,
    async reply({ system, turns, tools, maxTokens, signal, onDelta }) {
      const prompt = toSdkPrompt(system, turns);
      try {
        const { stream } = await client.doStream({
          prompt,
          tools: tools.map((tool) => ({ type: "function", ...tool })),
          maxOutputTokens: maxTokens,
          abortSignal: signal,
          // At the top level this caches up to the last block, with no marker that moves through the messages.
          providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
        });
        return await collectReply(stream, onDelta);
      } catch (error) {
        throw toModelError(error, { provider: "Anthropic", url, keyVariable: "ANTHROPIC_API_KEY" });
      }
    },
  };
}

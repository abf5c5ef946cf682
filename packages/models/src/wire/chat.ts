import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { JSONObject } from "@ai-sdk/provider";
import type { ReasoningEffort } from "@fabro/protocol";
import type { ModelRequest } from "../model.ts";
import { callsIn } from "../turns.ts";
import { type ChatReasoning, readChatStream, usageInChunk } from "./chat-stream.ts";
import type { Adapter, Connection } from "./sdk-model.ts";

const NAME = "chat";
const LOW_HIGH_MAX = { low: "low", medium: "high", high: "high", xhigh: "high", max: "max" } as const;
const upToHigh = (effort: ReasoningEffort | undefined): string | undefined =>
  effort === "xhigh" || effort === "max" ? "high" : effort;

/** What each service takes besides the common fields. An effort is sent only if one was asked for. */
function fieldsFor({ choice, modelId }: Connection, { effort, cacheKey }: ModelRequest): JSONObject {
  const threeLevelEffort = effort && LOW_HIGH_MAX[effort];
  switch (choice.provider) {
    case "openrouter":
      return {
        reasoning: effort && { effort },
        cache_control: modelId.startsWith("anthropic/") ? { type: "ephemeral" } : undefined,
      };
    case "deepseek":
      return { reasoningEffort: threeLevelEffort };
    case "kimi":
      return {
        prompt_cache_key: cacheKey,
        reasoningEffort: /^kimi-k[3-9]/.test(modelId) ? threeLevelEffort : undefined,
      };
    case "zai":
      return {
        thinking: { type: "enabled", clear_thinking: false },
        reasoningEffort: /^glm-(?:5\.[2-9]|[6-9])/i.test(modelId) ? threeLevelEffort : undefined,
      };
    case "minimax":
      return {};
    default:
      return { reasoningEffort: upToHigh(effort) };
  }
}

/** OpenAI's chat completions, as others serve them. */
export const adapter: Adapter = {
  // Some services have their version in the middle of the path.
  versioned: (url) => (/\/v\d+\w*(?:\/|$)/.test(new URL(url).pathname) ? url : `${url}/v1`),
  client: ({ options, modelId }) =>
    createOpenAICompatible({ ...options, name: NAME, includeUsage: true }).chatModel(modelId),
  options: (connection, request) => ({ [NAME]: fieldsFor(connection, request) }),
  usageIn: usageInChunk,
  readStream: readChatStream,
  /** Reasoning goes back in the form it came in: a server that does not know a field may refuse it. */
  writeReply:
    ({ choice, modelId }) =>
    (parts) => {
      const thoughts = parts.filter((part) => part.type === "reasoning");
      const thinking = thoughts.map(({ text }) => text).join("");
      const { form, details }: ChatReasoning =
        thoughts.find((part) => part.provider_metadata?.chat)?.provider_metadata?.chat ?? {};
      const fields: JSONObject = {};
      if (details) fields.reasoning_details = details;
      else if (form && form !== "tags" && thinking !== "") fields[form] = thinking;
      // These models reject a tool call whose `reasoning_content` is missing or, for some, empty.
      const needsReasoningField = choice.provider !== "openrouter" && /^(?:deepseek|kimi)/i.test(modelId);
      if (needsReasoningField && callsIn(parts).length > 0) fields.reasoning_content ??= " ";
      // Gemini's signature comes under this provider's name, and the SDK looks for it under Google's.
      const rest = parts.flatMap((part) =>
        part.type === "reasoning"
          ? []
          : { ...part, provider_metadata: part.provider_metadata?.[NAME] && { google: part.provider_metadata[NAME] } },
      );
      const tagged = form === "tags" ? [{ type: "text", text: `<think>${thinking}</think>\n\n` } as const] : [];
      return { parts: [...tagged, ...rest], options: { openaiCompatible: fields } };
    },
};

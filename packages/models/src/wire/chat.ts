import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { JSONObject } from "@ai-sdk/provider";
import type { ModelRequest } from "../model.ts";
import { nearestEffort } from "../model-table.ts";
import { callsIn } from "../turns.ts";
import { type ChatReasoning, readChatStream, usageInChunk } from "./chat-stream.ts";
import type { Adapter, Connection } from "./sdk-model.ts";

const NAME = "chat";

/** What each service takes besides the common fields. An effort is sent only if one was asked for. */
function fieldsFor({ choice, modelId, capabilities }: Connection, { effort, cacheKey }: ModelRequest): JSONObject {
  // These vendors' older models, which are in no list, take no effort.
  const reasoningEffort = nearestEffort(effort, capabilities?.efforts ?? []);
  switch (choice.provider) {
    case "openrouter":
      return {
        reasoning: effort && { effort },
        cache_control: modelId.startsWith("anthropic/") ? { type: "ephemeral" } : undefined,
      };
    case "deepseek":
      return { reasoningEffort };
    case "kimi":
      return { prompt_cache_key: cacheKey, reasoningEffort };
    case "zai":
      return { thinking: { type: "enabled", clear_thinking: false }, reasoningEffort };
    case "minimax":
      return {};
    default:
      return { reasoningEffort: nearestEffort(effort, capabilities?.efforts) };
  }
}

/** OpenAI's chat completions, as others serve them. */
export const adapter: Adapter = {
  // Some services have their version in the middle of the path.
  versioned: (url) => (/\/v\d+\w*(?:\/|$)/.test(new URL(url).pathname) ? url : `${url}/v1`),
  client: ({ options, modelId }) =>
    createOpenAICompatible({ ...options, name: NAME, includeUsage: true }).chatModel(modelId),
  options: (connection, request) => ({ [NAME]: fieldsFor(connection, request) }),
  // Some servers number their calls, and the SDK would take that for a broken stream. Inside a string, quotes are escaped.
  repairLines: (lines) => (lines.includes('"tool_calls"') ? lines.replace(/("id": ?)(\d+)/g, '$1"$2"') : lines),
  usageIn: usageInChunk,
  readStream: readChatStream,
  /** Reasoning goes back in the form it came in: a server that does not know a field may refuse it. */
  writeReply:
    ({ choice, provider, capabilities }) =>
    (parts) => {
      const thoughts = parts.filter((part) => part.type === "reasoning");
      const thinking = thoughts.map(({ text }) => text).join("");
      const { form, details }: ChatReasoning =
        thoughts.find((part) => part.provider_metadata?.chat)?.provider_metadata?.chat ?? {};
      const fields: JSONObject = {};
      if (details) fields.reasoning_details = details;
      else if (form && form !== "tags" && thinking !== "") fields[form] = thinking;
      // These models reject a tool call whose `reasoning_content` is missing or, for some, empty.
      const needsReasoningField =
        provider.needsReasoningBack || (choice.provider !== "openrouter" && capabilities?.needsReasoningBack);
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

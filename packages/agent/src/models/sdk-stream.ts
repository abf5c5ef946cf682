import type { LanguageModelV3StreamPart, LanguageModelV3Usage } from "@ai-sdk/provider";
import type { ReplyPart, Tokens } from "@fabro/protocol/shapes";
import type { ModelRequest, Reply } from "./model.ts";
import { isJsonObject } from "./sdk-prompt.ts";

type Block = Exclude<ReplyPart, { type: "tool_call" }>;

const STOP_REASONS: Record<string, Reply["stopReason"]> = {
  "tool-calls": "tool_calls",
  length: "length",
  "content-filter": "refusal",
};

function toTokens({ inputTokens, outputTokens }: LanguageModelV3Usage): Tokens {
  const reasoning = outputTokens.reasoning ?? 0;
  return {
    input_tokens: Math.max(0, inputTokens.noCache ?? inputTokens.total ?? 0),
    output_tokens: Math.max(0, (outputTokens.total ?? 0) - reasoning),
    total_tokens: (inputTokens.total ?? 0) + (outputTokens.total ?? 0),
    reasoning_tokens: reasoning,
    cache_read_tokens: inputTokens.cacheRead ?? 0,
    cache_write_tokens: inputTokens.cacheWrite ?? 0,
  };
}

function parseArguments(input: string): unknown {
  try {
    const value: unknown = JSON.parse(input || "{}");
    return isJsonObject(value) ? value : input;
  } catch {
    return input;
  }
}

/** Gathers a streamed reply. Throws the stream's own error, and also if it closes without a finish, which the SDK allows. */
export async function collectReply(
  stream: AsyncIterable<LanguageModelV3StreamPart>,
  onDelta: ModelRequest["onDelta"],
): Promise<Reply> {
  const parts: ReplyPart[] = [];
  const blocks = new Map<string, Block>();
  let reply: Reply | undefined;

  // Read to the end even after the finish, or the connection could not be used again.
  for await (const part of stream) {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        let block = blocks.get(type + part.id);
        if (!block) {
          block = { type, text: "" } as Block;
          blocks.set(type + part.id, block);
          parts.push(block);
        }
        block.provider_metadata = part.providerMetadata ?? block.provider_metadata;
        if ("delta" in part && part.delta !== "") {
          block.text += part.delta;
          onDelta(type, part.delta);
        }
        break;
      }
      case "tool-call": {
        const { toolCallId: id, toolName: name, input, providerMetadata: provider_metadata } = part;
        parts.push({ type: "tool_call", id, name, arguments: parseArguments(input), provider_metadata });
        break;
      }
      case "finish": {
        const { unified, raw } = part.finishReason;
        // A client reports a stream that just stops as a finish for no reason. A malformed call is an empty reply.
        if (
          (unified === "other" && !raw) ||
          (raw !== "MALFORMED_FUNCTION_CALL" && (unified === "error" || /error|resource/.test(raw ?? "")))
        )
          throw new Error(`the reply was cut off before it finished${raw ? ` (${raw})` : ""}`);
        const cost = part.providerMetadata?.fabro?.cost;
        const kept = raw === "MALFORMED_FUNCTION_CALL" ? parts.filter(({ type }) => type === "tool_call") : parts;
        reply = {
          parts: kept,
          stopReason: STOP_REASONS[unified] ?? "stop",
          tokens: toTokens(part.usage),
          usdNanos: typeof cost === "number" ? Math.round(cost * 1e9) : undefined,
        };
        break;
      }
      case "error":
        throw part.error;
    }
  }
  if (!reply) throw new Error("the reply was cut off before it finished");
  return reply;
}

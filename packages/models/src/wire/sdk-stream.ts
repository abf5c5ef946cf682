import type { LanguageModelV3FinishReason, LanguageModelV3StreamPart, LanguageModelV3Usage } from "@ai-sdk/provider";
import type { ReplyPart, Tokens } from "@fabro/protocol";
import type { ModelRequest, Reply } from "../model.ts";
import { isJsonObject } from "./sdk-prompt.ts";

type Block = Exclude<ReplyPart, { type: "tool_call" }>;

export type UsageReader = (chunk: unknown) => Tokens | undefined;

const STOP_REASONS: Record<string, Reply["stopReason"]> = {
  stop: "stop",
  "tool-calls": "tool_calls",
  length: "length",
  "content-filter": "refusal",
};

/** Stop reasons of OpenAI-compatible servers that the SDK does not know, and `pause_turn`, which it reads as a stop. */
const RAW_STOP_REASONS: [RegExp, Reply["stopReason"]][] = [
  [/^(?:stop|stop_sequence|end|end_turn|eos|eos_token|completed?)$/i, "stop"],
  [/^(?:tool_call|tool_use)$/i, "tool_calls"],
  [/^(?:max_tokens|model_length)$/i, "length"],
  [/^(?:sensitive|refusal|safety)$/i, "refusal"],
  [/^pause_turn$/, "incomplete"],
];

/** An unrecognised reason counts as `incomplete`, never as a normal stop. */
function stopReasonOf({ unified, raw = "" }: LanguageModelV3FinishReason): Reply["stopReason"] {
  if (unified !== "stop" && STOP_REASONS[unified]) return STOP_REASONS[unified];
  return RAW_STOP_REASONS.find(([words]) => words.test(raw))?.[1] ?? STOP_REASONS[unified] ?? "incomplete";
}

/** `input` excludes the cache, and `output` includes the reasoning. */
export function tokensFrom(input: number, output: number, cacheRead = 0, cacheWrite = 0): Tokens {
  return toTokens({
    inputTokens: { total: input + cacheRead + cacheWrite, noCache: input, cacheRead, cacheWrite },
    outputTokens: { total: output, text: undefined, reasoning: undefined },
  });
}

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

/** Collects a streamed reply. Throws the stream's error, or if the stream closes with no finish, as the SDK allows. */
export async function collectReply(
  stream: AsyncIterable<LanguageModelV3StreamPart>,
  { onDelta, progress = { characters: 0 } }: Pick<ModelRequest, "onDelta" | "progress">,
  usageIn?: UsageReader,
): Promise<Reply> {
  const parts: ReplyPart[] = [];
  const blocks = new Map<string, Block>();
  let reply: Reply | undefined;

  // Read to the end even after the finish, or the connection could not be used again.
  for await (const part of stream) {
    if ("delta" in part) progress.characters += part.delta.length;
    switch (part.type) {
      case "raw":
        progress.tokens = (part.rawValue ? usageIn?.(part.rawValue) : undefined) ?? progress.tokens;
        break;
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
        const tokens = toTokens(part.usage);
        if (tokens.total_tokens > 0) progress.tokens = tokens;
        // The SDK reports a truncated stream as a finish with no reason. A malformed call is treated as an empty reply.
        if (
          (unified === "other" && !raw) ||
          (raw !== "MALFORMED_FUNCTION_CALL" && (unified === "error" || /error|resource/.test(raw ?? "")))
        )
          throw new Error(`the reply was cut off before it finished${raw ? ` (${raw})` : ""}`);
        const cost = part.providerMetadata?.fabro?.cost;
        const kept = raw === "MALFORMED_FUNCTION_CALL" ? parts.filter(({ type }) => type === "tool_call") : parts;
        reply = {
          parts: kept,
          stopReason: stopReasonOf(part.finishReason),
          tokens,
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

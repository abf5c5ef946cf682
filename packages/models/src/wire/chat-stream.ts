import type { JSONObject, LanguageModelV3StreamPart as StreamPart } from "@ai-sdk/provider";
import type { Tokens } from "@fabro/protocol";
import { tokensFrom } from "./sdk-stream.ts";

/** The form in which a reply's reasoning arrived. It is sent back in the same form. */
export type ChatReasoning = { form?: "reasoning_content" | "reasoning" | "tags"; details?: JSONObject[] };

interface RawUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  cached_tokens?: number;
  prompt_cache_hit_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number };
  cost?: number;
  is_byok?: boolean;
}

interface RawChunk {
  usage?: RawUsage;
  choices?: { delta?: { reasoning_content?: string; reasoning?: string; reasoning_details?: JSONObject[] } }[];
}

const [OPEN, CLOSE] = ["<think>", "</think>"];

/** Splits a leading <think> block from the answer. A tag may be split across deltas. */
class TagSplitter {
  hasTags = false;
  #phase: "opening" | "thinking" | "gap" | "answer" = "opening";
  #held = "";

  push(delta: string, isLast = false): StreamPart[] {
    let text = this.#held + delta;
    let thinking = "";
    this.#held = "";
    if (this.#phase === "opening") {
      const start = text.trimStart();
      this.hasTags = start.startsWith(OPEN);
      if (this.hasTags) [this.#phase, text] = ["thinking", start.slice(OPEN.length)];
      else if (OPEN.startsWith(start) && !isLast) [this.#held, text] = [text, ""];
      else this.#phase = "answer";
    }
    if (this.#phase === "thinking") {
      const end = text.indexOf(CLOSE);
      const tagAt = text.lastIndexOf("<");
      const safe = !isLast && tagAt >= 0 && CLOSE.startsWith(text.slice(tagAt)) ? tagAt : text.length;
      if (end >= 0) [this.#phase, thinking, text] = ["gap", text.slice(0, end), text.slice(end + CLOSE.length)];
      else [thinking, this.#held, text] = [text.slice(0, safe), text.slice(safe), ""];
    }
    if (this.#phase === "gap") {
      text = text.trimStart();
      if (text !== "") this.#phase = "answer";
    }
    const parts = [
      { type: "reasoning-delta", id: "tags", delta: thinking },
      { type: "text-delta", id: "answer", delta: text },
    ] as const;
    return parts.filter(({ delta }) => delta !== "");
  }
}

/** OpenRouter streams one block as many pieces, the last with its signature, and wants the block back whole. */
function addDetail(details: JSONObject[], piece: JSONObject): void {
  const last = details.at(-1);
  const key = { "reasoning.text": "text", "reasoning.summary": "summary" }[String(piece.type)];
  if (!key || !last || last.type !== piece.type || last.index !== piece.index || last.signature)
    return void details.push({ ...piece });
  Object.assign(last, { signature: piece.signature ?? last.signature, [key]: `${last[key] ?? ""}${piece[key] ?? ""}` });
}

export function usageInChunk(chunk: unknown): Tokens | undefined {
  const { usage } = chunk as RawChunk;
  if (!usage?.prompt_tokens) return undefined;
  const cached =
    usage.prompt_tokens_details?.cached_tokens || usage.prompt_cache_hit_tokens || usage.cached_tokens || 0;
  return tokensFrom(usage.prompt_tokens - cached, usage.completion_tokens ?? 0, cached);
}

/** Adds what the SDK leaves in the raw chunks: the form of the reasoning, cached token counts, and the cost. */
export async function* readChatStream(stream: AsyncIterable<StreamPart>): AsyncGenerator<StreamPart> {
  const splitter = new TagSplitter();
  const details: JSONObject[] = [];
  let form: ChatReasoning["form"];
  let usage: RawUsage = {};
  for await (const part of stream) {
    if (part.type === "raw") {
      const chunk = part.rawValue as RawChunk | undefined;
      const delta = chunk?.choices?.[0]?.delta ?? {};
      form ??= (["reasoning_content", "reasoning"] as const).find((field) => delta[field]);
      for (const piece of delta.reasoning_details ?? []) addDetail(details, piece);
      usage = chunk?.usage ?? usage;
      if (chunk?.usage) yield part;
    } else if (part.type === "text-delta") yield* splitter.push(part.delta);
    else if (part.type === "finish") {
      yield* splitter.push("", true);
      const chat = { form: splitter.hasTags ? "tags" : form, details: details.length > 0 ? details : undefined };
      if (chat.form ?? chat.details)
        yield { type: "reasoning-end", id: splitter.hasTags ? "tags" : "reasoning-0", providerMetadata: { chat } };
      const { total = 0 } = part.usage.inputTokens;
      const cacheRead = part.usage.inputTokens.cacheRead || (usage.prompt_cache_hit_tokens ?? usage.cached_tokens ?? 0);
      const cacheWrite = usage.prompt_tokens_details?.cache_write_tokens ?? 0;
      const inputTokens = { total, cacheRead, cacheWrite, noCache: total - cacheRead - cacheWrite };
      // With the user's own key behind it, the cost is only the router's fee.
      const cost = typeof usage.cost === "number" && !usage.is_byok ? usage.cost : undefined;
      yield { ...part, usage: { ...part.usage, inputTokens }, providerMetadata: { fabro: { cost } } };
    } else if (part.type !== "text-start" && part.type !== "text-end") yield part;
  }
}

import type {
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3ToolResultPart,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import type { ReplyPart } from "@fabro/protocol/shapes";
import { callsIn, type Turn } from "../conversation.ts";

type AssistantPart = Extract<LanguageModelV3Message, { role: "assistant" }>["content"][number];

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function toAssistantPart(part: ReplyPart): AssistantPart[] {
  const providerOptions = part.provider_metadata as SharedV3ProviderOptions | undefined;
  switch (part.type) {
    case "text":
      // Providers refuse a blank text block, although models do send them.
      return part.text.trim() === "" ? [] : [{ type: "text", text: part.text, providerOptions }];
    case "reasoning":
      return [{ type: "reasoning", text: part.text, providerOptions }];
    case "tool_call": {
      const input = isJsonObject(part.arguments) ? part.arguments : {};
      return [{ type: "tool-call", toolCallId: part.id, toolName: part.name, input, providerOptions }];
    }
  }
}

function toMessages(turn: Turn): LanguageModelV3Message[] {
  if (turn.role === "user") return [{ role: "user", content: [{ type: "text", text: turn.text }] }];
  const content = turn.parts.flatMap(toAssistantPart);
  if (content.every(({ type }) => type === "reasoning")) return [];
  const results = callsIn(turn.parts).map(({ id, name }): LanguageModelV3ToolResultPart => {
    const result = turn.results.get(id);
    if (!result) throw new Error(`The tool call ${id} has no result.`);
    const output = { type: result.isError ? "error-text" : "text", value: result.output } as const;
    return { type: "tool-result", toolCallId: id, toolName: name, output };
  });
  const reply = { role: "assistant", content } as const;
  return results.length === 0 ? [reply] : [reply, { role: "tool", content: results }];
}

export function toSdkPrompt(system: string, turns: readonly Turn[]): LanguageModelV3Prompt {
  const messages = turns.flatMap(toMessages);
  return system ? [{ role: "system", content: system }, ...messages] : messages;
}

import type {
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3ToolResultPart,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import type { ReplyPart } from "@fabro/protocol";
import type { ModelChoice } from "../catalog.ts";
import { type AssistantTurn, callsIn, type Turn } from "../turns.ts";

type AssistantPart = Extract<LanguageModelV3Message, { role: "assistant" }>["content"][number];

/** Lets a wire format change how an earlier reply is sent back. */
export type ReplyWriter = (parts: ReplyPart[]) => { parts: ReplyPart[]; options?: SharedV3ProviderOptions };

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A model may invent a tool name that its provider would reject in a later request. */
const validName = (name: string): string => name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";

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
      return [{ type: "tool-call", toolCallId: part.id, toolName: validName(part.name), input, providerOptions }];
    }
  }
}

/** A reply that another model made: without its reasoning and signatures, and with ids that every provider takes. */
function asForeign({ parts, results, ...turn }: AssistantTurn, index: number): AssistantTurn {
  const foreign: AssistantTurn = { ...turn, parts: [], results: new Map() };
  for (const part of parts) {
    if (part.type === "text") foreign.parts.push({ type: "text", text: part.text });
    if (part.type !== "tool_call") continue;
    const id = `call_${index}_${foreign.parts.length}`;
    const result = results.get(part.id);
    foreign.parts.push({ type: "tool_call", id, name: part.name, arguments: part.arguments });
    if (result) foreign.results.set(id, result);
  }
  return foreign;
}

function toMessages(turn: AssistantTurn, write: ReplyWriter): LanguageModelV3Message[] {
  if (turn.parts.flatMap(toAssistantPart).every(({ type }) => type === "reasoning")) return [];
  const { parts, options } = write(turn.parts);
  const results = callsIn(turn.parts).map(({ id, name }): LanguageModelV3ToolResultPart => {
    const result = turn.results.get(id);
    if (!result) throw new Error(`The tool call ${id} has no result.`);
    const output = { type: result.isError ? "error-text" : "text", value: result.output.toWellFormed() } as const;
    return { type: "tool-result", toolCallId: id, toolName: validName(name), output };
  });
  const reply = { role: "assistant", content: parts.flatMap(toAssistantPart), providerOptions: options } as const;
  return results.length === 0 ? [reply] : [reply, { role: "tool", content: results }];
}

export function toSdkPrompt(
  system: string,
  turns: readonly Turn[],
  { provider, model }: ModelChoice,
  write: ReplyWriter = (parts) => ({ parts }),
): LanguageModelV3Prompt {
  const messages = turns.flatMap((turn, index): LanguageModelV3Message[] => {
    if (turn.role === "user") return [{ role: "user", content: [{ type: "text", text: turn.text.toWellFormed() }] }];
    const isOwn = turn.model === model && (turn.provider ?? provider) === provider;
    return toMessages(isOwn ? turn : asForeign(turn, index), write);
  });
  return system ? [{ role: "system", content: system }, ...messages] : messages;
}

import type { SessionUpdate, ToolCallUpdate, Usage } from "@agentclientprotocol/sdk/unstable";
import { NO_TOKENS } from "@fabro/protocol/billing";
import type { Tokens } from "@fabro/protocol/shapes";
import type { ExternalCall } from "./calls.ts";
import type { Host } from "./external-agent.ts";

const KINDS: Record<string, [name: string, effect: ExternalCall["effect"]]> = {
  execute: ["shell", "process"],
  read: ["read_file", "read"],
  search: ["search", "read"],
  think: ["think", "read"],
  edit: ["edit_file", "write"],
  delete: ["delete_file", "write"],
  move: ["move_file", "write"],
  fetch: ["web_fetch", "remote"],
};

function callOf({ toolCallId: id, kind, title, rawInput, locations, content }: ToolCallUpdate): ExternalCall {
  const [name, effect] = KINDS[kind ?? ""] ?? ["other", "process"];
  const paths = locations?.map(({ path }) => path) ?? [];
  // Some give no input, and then the title of a command is the command.
  const subject = kind === "execute" ? { command: title } : { file_path: paths[0], title };
  const diff = content?.find((part) => part.type === "diff");
  const edit = diff && { file_path: diff.path, old_string: diff.oldText ?? "", new_string: diff.newText };
  return {
    id,
    name,
    nativeName: kind ?? undefined,
    arguments: { ...subject, ...edit, ...Object(rawInput) },
    effect,
    writes: effect === "write" ? paths : undefined,
  };
}

function outputOf({ content, rawOutput }: ToolCallUpdate): string {
  const texts =
    content?.flatMap((part) => (part.type === "content" && part.content.type === "text" ? part.content.text : [])) ??
    [];
  return texts.join("\n") || (rawOutput ? JSON.stringify(rawOutput) : "");
}

function tokensOf(usage: Usage): Tokens {
  const counts = {
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    reasoning_tokens: usage.thoughtTokens ?? 0,
    cache_read_tokens: usage.cachedReadTokens ?? 0,
    cache_write_tokens: usage.cachedWriteTokens ?? 0,
  };
  // Agents differ on whether the input includes the cache, and the total tells.
  const twice = Math.max(0, Object.values(counts).reduce((sum, count) => sum + count) - usage.totalTokens);
  return { ...counts, input_tokens: Math.max(0, counts.input_tokens - twice), total_tokens: usage.totalTokens };
}

/** Turns an ACP agent's updates into the transcript. */
export class AcpUpdates {
  readonly #host: Host;
  readonly #calls = new Map<string, ToolCallUpdate>();
  /** The agent's own running total, if it keeps one. */
  #usdNanos: number | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  /** An update tells only what has changed. */
  noteCall(update: ToolCallUpdate): ToolCallUpdate {
    const given = Object.entries(update).filter(([, value]) => value !== null && value !== undefined);
    const whole = {
      ...this.#calls.get(update.toolCallId),
      ...Object.fromEntries(given),
      toolCallId: update.toolCallId,
    };
    this.#calls.set(whole.toolCallId, whole);
    this.#host.transcript.calls.note(callOf(whole));
    return whole;
  }

  /** For one that comes outside a turn, as when a session is loaded. */
  passOver(update: SessionUpdate): void {
    if (update.sessionUpdate === "usage_update" && update.cost?.currency === "USD")
      this.#usdNanos = Math.round(update.cost.amount * 1e9);
  }

  apply(update: SessionUpdate): void {
    const { transcript, costOf, stopIfHeld, session } = this.#host;
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk":
        if (update.content.type === "text")
          transcript.say(update.sessionUpdate === "agent_message_chunk" ? "text" : "reasoning", update.content.text);
        return;
      case "tool_call":
      case "tool_call_update": {
        const call = this.noteCall(update);
        if (call.status === "in_progress") transcript.calls.start(call.toolCallId);
        if (call.status !== "completed" && call.status !== "failed") return;
        transcript.calls.end(call.toolCallId, outputOf(call), call.status === "failed");
        this.#calls.delete(call.toolCallId);
        if (!transcript.calls.areOpen) stopIfHeld();
        return;
      }
      case "usage_update": {
        const before = this.#usdNanos ?? 0;
        this.passOver(update);
        if (this.#usdNanos !== undefined) {
          transcript.bill({ tokens: NO_TOKENS, usdNanos: Math.max(0, this.#usdNanos - before) });
          transcript.settle();
        }
        if (session.program !== "gemini") return;
        // Gemini CLI sends one for each request, with the size of that request.
        const { tokens, usdNanos = 0 } = transcript.estimate;
        const sized = (count: number): Tokens => ({ ...NO_TOKENS, input_tokens: count, total_tokens: count });
        const cost = costOf(sized(update.used));
        transcript.estimate = { tokens: sized(tokens.total_tokens + update.used), usdNanos: cost && usdNanos + cost };
        return;
      }
    }
  }

  /** A turn that was cancelled or failed comes with no usage, and then the estimate stands. */
  billTurn(usage: Usage | null | undefined): void {
    const { transcript, costOf } = this.#host;
    const { estimate } = transcript;
    const tokens = usage ? tokensOf(usage) : estimate.tokens;
    transcript.estimate = { tokens: NO_TOKENS, usdNanos: 0 };
    if (this.#usdNanos !== undefined) return transcript.bill({ tokens, usdNanos: 0 });
    // A request has a higher price past a certain size, which the sum of many must not reach.
    const requests = Math.max(1, Math.ceil(tokens.total_tokens / 100_000));
    const share = Object.fromEntries(
      Object.entries(tokens).map(([kind, count]) => [kind, Number(count) / requests]),
    ) as unknown as Tokens;
    const cost = costOf(share);
    transcript.bill({ tokens, usdNanos: cost && cost * requests });
  }
}

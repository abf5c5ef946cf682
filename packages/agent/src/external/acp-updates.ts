import type { SessionUpdate, ToolCallUpdate, Usage } from "@agentclientprotocol/sdk/unstable";
import { NO_TOKENS, opencodeIn, type Tokens } from "@fabro/protocol";
import type { ExternalCall } from "./calls.ts";
import type { Host } from "./external-agent.ts";
import { addSpent, estimatedTokens, NOTHING_SPENT } from "./meter.ts";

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

/**
 * Whether the first update of a call is for fabro's own MCP tool. Gemini CLI puts the tool's name in the id, and
 * opencode in the first title. Any other title may be the model's words, which must not decide a permission.
 */
function isOwnTool({ toolCallId, title }: ToolCallUpdate, command: string | undefined): boolean {
  return opencodeIn(command) ? title === "fabro_ask_operator" : toolCallId.startsWith("mcp_fabro_ask_operator__");
}

function callOf({ toolCallId: id, kind, title, rawInput, locations, content }: ToolCallUpdate): ExternalCall {
  const [name, effect] = KINDS[kind ?? ""] ?? ["other", "process"];
  const paths = locations?.map(({ path }) => path) ?? [];
  // Some agents send no `rawInput`. The title of an `execute` call is then its command.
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

export function outputOf({ content, rawOutput }: ToolCallUpdate): string {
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
  // Some agents count cached tokens in the input too. The total shows how many were counted twice.
  const twice = Math.max(0, Object.values(counts).reduce((sum, count) => sum + count) - usage.totalTokens);
  return { ...counts, input_tokens: Math.max(0, counts.input_tokens - twice), total_tokens: usage.totalTokens };
}

/** Turns an ACP agent's updates into the transcript. */
export class AcpUpdates {
  readonly #host: Host;
  readonly #calls = new Map<string, ToolCallUpdate>();
  /** The agent's own running total, if it keeps one. */
  #usdNanos: number | undefined;
  /** Gemini CLI is trying a request again, and has yet to get a whole reply. */
  isRetrying = false;
  /** The calls of fabro's own MCP tool. Its server journals them, with their arguments. */
  readonly questionCalls = new Set<string>();

  constructor(host: Host) {
    this.#host = host;
  }

  /** Merges an update, which has only the changed fields, into what is known of its call. */
  noteCall(update: ToolCallUpdate): ToolCallUpdate {
    const given = Object.entries(update).filter(([, value]) => value !== null && value !== undefined);
    const whole = {
      ...this.#calls.get(update.toolCallId),
      ...Object.fromEntries(given),
      toolCallId: update.toolCallId,
    };
    if (!this.#calls.has(whole.toolCallId) && isOwnTool(whole, this.#host.session.command))
      this.questionCalls.add(whole.toolCallId);
    this.#calls.set(whole.toolCallId, whole);
    if (!this.questionCalls.has(whole.toolCallId)) this.#host.transcript.calls.note(callOf(whole));
    return whole;
  }

  /** Tracks only the running cost, for an update that arrives outside a turn, as when a session is loaded. */
  trackCost(update: SessionUpdate): void {
    if (update.sessionUpdate === "usage_update" && update.cost?.currency === "USD")
      this.#usdNanos = Math.round(update.cost.amount * 1e9);
  }

  apply(update: SessionUpdate): void {
    const { transcript, stopIfHeld, session } = this.#host;
    const { meter } = transcript;
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk":
        meter.sent();
        if (update.sessionUpdate === "agent_thought_chunk" && update._meta?.retry === true) {
          this.isRetrying = true;
          meter.bill(meter.close());
          transcript.retrying("The agent got an invalid reply from its model.", 0);
          meter.sent();
        } else if (update.content.type === "text")
          transcript.say(update.sessionUpdate === "agent_message_chunk" ? "text" : "reasoning", update.content.text);
        return;
      case "tool_call":
      case "tool_call_update": {
        const call = this.noteCall(update);
        if (call.status === "in_progress") transcript.calls.start(call.toolCallId);
        if (call.status !== "completed" && call.status !== "failed") return;
        transcript.calls.end(call.toolCallId, outputOf(call), call.status === "failed");
        this.#calls.delete(call.toolCallId);
        this.questionCalls.delete(call.toolCallId);
        if (transcript.calls.areOpen) return;
        transcript.endStep();
        this.#endRequest();
        stopIfHeld();
        meter.sentUnless(transcript.calls.signal);
        return;
      }
      case "plan":
        transcript.calls.showPlan(update.entries);
        return;
      case "usage_update": {
        const before = this.#usdNanos ?? 0;
        this.trackCost(update);
        meter.contextTokens = update.used || meter.contextTokens;
        if (this.#usdNanos !== undefined) {
          meter.bill({ tokens: NO_TOKENS, usdNanos: Math.max(0, this.#usdNanos - before) });
          meter.finished = { tokens: meter.finished.tokens, usdNanos: 0 };
          meter.settle();
        }
        if (session.program !== "gemini") return;
        // Gemini CLI sends a usage update for each request, with the size of that request.
        this.isRetrying = false;
        meter.revise(estimatedTokens(update.used));
        return this.#endRequest();
      }
    }
  }

  #endRequest(): void {
    const { meter, calls } = this.#host.transcript;
    // An agent's own cost leaves out a request whose calls were cancelled.
    if (!calls.signal.aborted) meter.finished = addSpent(meter.finished, meter.close());
  }

  /** Replaces the turn's estimates with the agent's report. The estimate for an interrupted request is kept. */
  billTurn(usage: Usage | null | undefined, wasCutShort: boolean): void {
    const { transcript, session } = this.#host;
    const { meter } = transcript;
    const hasOwnCost = this.#usdNanos !== undefined;
    const last = wasCutShort ? NOTHING_SPENT : meter.close();
    if (!usage?.totalTokens) return meter.bill(hasOwnCost ? { tokens: last.tokens, usdNanos: 0 } : last);
    // opencode reports the tokens of its last request only.
    if (!opencodeIn(session.command)) meter.finished = NOTHING_SPENT;
    const tokens = tokensOf(usage);
    if (hasOwnCost) return meter.bill({ tokens, usdNanos: 0 });
    // Large requests cost more per token, so price the turn's total as several smaller requests.
    const requests = Math.max(1, Math.ceil(tokens.total_tokens / 100_000));
    const share = Object.entries(tokens).map(([kind, count]) => [kind, Number(count) / requests]);
    const { usdNanos, assumedNanos } = meter.priced(Object.fromEntries(share));
    meter.bill({
      tokens,
      usdNanos: usdNanos && usdNanos * requests,
      assumedNanos: assumedNanos && assumedNanos * requests,
    });
  }
}

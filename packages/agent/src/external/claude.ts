import { randomUUID } from "node:crypto";
import { Catalog } from "@fabro/models";
import { ModelError } from "@fabro/models/client";
import { addTokens, mediaTypeOf, NO_TOKENS, PROGRAM_DEFAULT_MODEL, shellQuote } from "@fabro/protocol";
import { type Deferred, deferred } from "@fabro/system";
import { addedInstructions } from "../prompt/rules.ts";
import type { GivenAnswer } from "../tools/ask-user.ts";
import { answeredCallsIn, savedHistory, textOf } from "./claude-files.ts";
import type { Answer, ChatMessage, Incoming, Request, Result, StreamEvent, Usage } from "./claude-protocol.ts";
import { callOf, failureOf, leastUsdNanosIn, tokensOf, totalTokensIn, unfinishedIn } from "./claude-protocol.ts";
import { claudeEnvironment, claudeMcpServers, claudeSettings } from "./claude-settings.ts";
import type { ExternalAgent, Host, Message, Opened } from "./external-agent.ts";
import type { Program } from "./program.ts";

/** In seconds, and near the most that Claude Code's timers allow: a hook may wait for a person. */
const NO_TIMEOUT = 2_000_000;
const HOOKS = {
  PreToolUse: [{ hookCallbackIds: ["call"], timeout: NO_TIMEOUT }],
  PostToolBatch: [{ hookCallbackIds: ["round"], timeout: NO_TIMEOUT }],
};

interface Turn extends Deferred<"finished" | "stopped"> {
  /** Sent, and not yet started. */
  queued: Map<string, Message>;
  isRunning?: boolean;
  error?: string;
  resetsAt?: number;
}

/** Claude Code, over stream-json. Its hook between rounds is where fabro delivers steers and waits out a pause. */
export class Claude implements ExternalAgent {
  readonly via = { stopped: "native", finished: "native" } as const;
  readonly isToldOfRefusals = true;
  readonly #host: Host;
  readonly #controlRequests = new Map<string, Deferred<Answer | undefined>>();
  #program: Program | undefined;
  #turn: Turn | undefined;
  #usage: Usage = {};
  #hasCalls = false;
  #answeredCalls: string[] = [];
  /** By message id, whether it came as a stream. */
  readonly #seen = new Map<string | undefined, boolean>();
  /** The part of Claude Code's running totals that has been billed. */
  #billed = { tokens: NO_TOKENS, usdNanos: 0 };

  constructor(host: Host) {
    this.#host = host;
  }

  readonly canCut = true;

  async open(earlier: string | undefined, cutBefore?: string): Promise<Opened> {
    const { session, launch, useModel } = this.#host;
    const { choice, effort, hasTools, env, toolEnvironment } = session;
    const {
      history = "",
      answeredCalls = [],
      resumeAt = "",
    } = earlier === undefined
      ? {}
      : await savedHistory({ sessionId: earlier, cutBefore }, env, toolEnvironment.sandbox);
    this.#answeredCalls = history ? answeredCalls : [];
    const sessionId = (history && !resumeAt && earlier) || randomUUID();
    const flags = [
      "-p --input-format stream-json --output-format stream-json --verbose --include-partial-messages",
      "--permission-mode manual --permission-prompt-tool stdio",
      // Plans are approved at a workflow's gates, and the run already has a worktree.
      hasTools
        ? `--disallowedTools ${session.askUser ? "" : "AskUserQuestion,"}EnterPlanMode,EnterWorktree`
        : "--tools '' --strict-mcp-config",
      `${sessionId === earlier ? "--resume" : "--session-id"} ${shellQuote(sessionId)}`,
      history &&
        resumeAt &&
        `--fork-session --resume ${shellQuote(earlier ?? "")} --resume-session-at ${shellQuote(resumeAt)}`,
      choice.model !== PROGRAM_DEFAULT_MODEL && `--model ${shellQuote(new Catalog(env).apiIdOf(choice))}`,
      effort && `--effort ${effort}`,
      `--settings ${shellQuote(JSON.stringify(claudeSettings(this.#host)))}`,
    ];
    this.#program = await launch(`exec claude ${flags.filter(Boolean).join(" ")}`, claudeEnvironment(this.#host));
    this.#program.listen<Incoming>((message) => this.#receive(message));
    await Promise.all([
      this.#control({ subtype: "initialize", hooks: HOOKS, appendSystemPrompt: addedInstructions(session) }),
      useModel(choice.model),
    ]);
    // Not as a flag, which would show the servers' tokens to every process.
    if (this.#host.mcpServers.length > 0)
      await this.#control({ subtype: "mcp_set_servers", servers: claudeMcpServers(this.#host) });
    // After a clean exit, a resumed session's totals include earlier turns, which are already billed.
    const { total_cost_usd = 0, model_usage } =
      (history && (await this.#control({ subtype: "get_usage" }))?.session) || {};
    this.#billed = { tokens: totalTokensIn({ modelUsage: model_usage }), usdNanos: Math.round(total_cost_usd * 1e9) };
    return { sessionId, history };
  }

  prompt(message: Message): Promise<"finished" | "stopped"> {
    this.#turn = { ...deferred(), queued: new Map() };
    this.#send(message);
    return this.#turn.promise;
  }

  interrupt(): void {
    void this.#control({ subtype: "interrupt", cancel_queued: true });
  }

  hasAnswer({ callId }: GivenAnswer): boolean {
    return this.#answeredCalls.includes(callId);
  }

  /** Resolves with undefined if this version of Claude Code does not know the request. */
  #control(request: object): Promise<Answer | undefined> {
    const [request_id, answer] = [randomUUID(), deferred<Answer | undefined>()];
    this.#controlRequests.set(request_id, answer);
    this.#program?.send({ type: "control_request", request_id, request });
    return answer.promise.finally(() => this.#controlRequests.delete(request_id));
  }

  #send(message: Message): void {
    const { text, images } = message;
    const blocks = images.map((image) => ({
      type: "image",
      source: { type: "base64", media_type: mediaTypeOf(image), data: image.base64 },
    }));
    this.#turn?.queued.set(message.id, message);
    this.#program?.send({
      type: "user",
      uuid: message.id,
      message: { role: "user", content: images.length > 0 ? [...blocks, { type: "text", text }] : text },
      parent_tool_use_id: null,
    });
  }

  #receive(message: Incoming): void {
    const { transcript, useModel } = this.#host;
    const turn = this.#turn;
    if (typeof message.type !== "string") throw new Error("it has no type");
    if (message.type === "control_response")
      this.#controlRequests.get(message.response.request_id)?.resolve(message.response.response);
    if (message.type === "control_request") {
      const { request_id, request } = message;
      void this.#answer(request).then((response) =>
        this.#program?.send({ type: "control_response", response: { subtype: "success", request_id, response } }),
      );
    }
    if (!turn) return;
    switch (message.type) {
      case "command_lifecycle": {
        const sent = turn.queued.get(message.command_uuid);
        if (!sent || message.state === "queued") return;
        turn.queued.delete(sent.id);
        if (message.state === "started") {
          turn.isRunning = true;
          sent.confirmDelivery();
        } else if (!turn.isRunning && turn.queued.size === 0) this.#end("stopped");
        return;
      }
      case "stream_event":
        if (!message.parent_tool_use_id) this.#stream(message.event);
        return;
      case "assistant":
      case "user":
        turn.error = message.error ?? turn.error;
        this.#answeredCalls.push(...answeredCallsIn(message.message.content));
        if (message.type === "assistant" && !message.error)
          this.#takeUnstreamed(message.message, !message.parent_tool_use_id);
        for (const block of Array.isArray(message.message.content) ? message.message.content : []) {
          if (block.type === "tool_use") transcript.calls.note(callOf(block.id, block.name, block.input));
          if (block.type !== "tool_result") continue;
          if (!transcript.calls.signal.aborted) transcript.meter.close(block.tool_use_id);
          transcript.calls.end(block.tool_use_id, textOf(block.content), block.is_error === true);
        }
        return;
      case "system":
        if (message.subtype === "init" && message.model) void useModel(message.model);
        if (message.status === "requesting") transcript.meter.sent();
        if (message.subtype === "api_retry") this.#retrying(message);
        return;
      case "rate_limit_event":
        turn.resetsAt = message.rate_limit_info.status === "rejected" ? message.rate_limit_info.resetsAt : undefined;
        return;
      case "result":
        return this.#handleResult(turn, message);
    }
  }

  async #answer({ subtype, callback_id, tool_name, tool_use_id = randomUUID(), input }: Request): Promise<object> {
    const { transcript, whileHeld, takePendingSteers } = this.#host;
    const permit = (name: string | undefined, args: unknown): Promise<string | undefined> => {
      transcript.calls.note(callOf(tool_use_id, name ?? "unknown", args));
      return transcript.calls.permit(tool_use_id);
    };
    if (subtype === "can_use_tool" && tool_name === "AskUserQuestion") {
      transcript.calls.note(callOf(tool_use_id, tool_name, input));
      const { output, answers } = await transcript.calls.ask(tool_use_id);
      if (!answers) return { behavior: "deny", message: output };
      const byQuestion = input.questions?.map(({ question }, at) => [question, answers[at]]) ?? [];
      return { behavior: "allow", updatedInput: { ...input, answers: Object.fromEntries(byQuestion) } };
    }
    if (subtype === "can_use_tool") {
      const message = await permit(tool_name, input);
      return message === undefined ? { behavior: "allow", updatedInput: input } : { behavior: "deny", message };
    }
    if (callback_id === "call") {
      const reason = await permit(input.tool_name, input.tool_input);
      // A sub-agent's requests are reported only once answered, so assume one is in flight until the sub-agent ends.
      if (reason === undefined && /^(?:Agent|Task)$/.test(input.tool_name ?? "")) transcript.meter.sent(tool_use_id);
      // Do not answer "allow", which would bypass the rules in Claude Code's own settings.
      const denial = { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: reason };
      return reason === undefined ? {} : { hookSpecificOutput: denial };
    }
    if (callback_id === "round") {
      const turn = this.#turn;
      await this.#catchUpOnCost();
      await whileHeld();
      const pending = input.agent_id === undefined && turn === this.#turn ? await takePendingSteers() : undefined;
      // If the turn was stopped while images loaded, the steers stay unconfirmed and start the next one.
      if (pending && turn === this.#turn && !transcript.calls.signal.aborted) this.#send(pending);
    }
    return {};
  }

  #stream({ type, message, usage, delta }: StreamEvent): void {
    const { transcript } = this.#host;
    const { meter } = transcript;
    if (type === "message_start") {
      this.#seen.set(message?.id, true);
      this.#usage = {};
      transcript.endStep();
      // Claude Code may retry a broken stream without reporting it.
      meter.failed();
    }
    const counted = Object.entries(message?.usage ?? usage ?? {}).filter(([, count]) => count !== null);
    Object.assign(this.#usage, Object.fromEntries(counted));
    if (type === "message_start") meter.revise(tokensOf(this.#usage));
    if (delta?.text) transcript.say("text", delta.text);
    if (delta?.thinking) transcript.say("reasoning", delta.thinking);
    if (type === "message_delta") this.#hasCalls = delta?.stop_reason === "tool_use";
    if (type !== "message_stop") return;
    const tokens = tokensOf(this.#usage);
    meter.close();
    meter.contextTokens = tokens.total_tokens;
    this.#bill(tokens, meter.prices?.costOf(tokens) ?? 0);
    if (this.#hasCalls) void this.#catchUpOnCost();
  }

  /** A sub-agent's replies come whole, and so does the one that replaces a broken stream. */
  #takeUnstreamed({ id, usage = {}, content }: ChatMessage, isOwn: boolean): void {
    const { transcript } = this.#host;
    if (this.#seen.get(id)) return;
    if (!this.#seen.has(id)) {
      this.#seen.set(id, false);
      if (isOwn) {
        transcript.endStep();
        transcript.discard();
        transcript.meter.failed();
      }
      this.#bill(tokensOf(usage), 0);
      if (!isOwn) void this.#catchUpOnCost();
    }
    if (isOwn && textOf(content)) transcript.say("text", textOf(content));
  }

  /** Polls the cost mid-turn, so that a cap sees sub-agents' spending and unpriced models before a long turn ends. */
  async #catchUpOnCost(): Promise<void> {
    const turn = this.#turn;
    const answer = await this.#control({ subtype: "get_session_cost" });
    if (!turn || turn !== this.#turn) return;
    this.#bill(NO_TOKENS, Math.max(0, leastUsdNanosIn(answer?.text) - this.#billed.usdNanos));
    this.#host.transcript.meter.settle();
  }

  #bill(tokens: typeof NO_TOKENS, usdNanos: number): void {
    this.#billed = { tokens: addTokens(this.#billed.tokens, tokens), usdNanos: this.#billed.usdNanos + usdNanos };
    this.#host.transcript.meter.bill({ tokens, usdNanos });
  }

  #retrying({ attempt, retry_delay_ms, error, error_status }: Extract<Incoming, { type: "system" }>): void {
    const said = `Claude Code's request failed: ${error}${error_status ? `, HTTP ${error_status}` : ""}.`;
    // The first retry may renew a login. With a bad key, Claude Code would keep retrying for minutes.
    if (error === "authentication_failed" && attempt > 1)
      this.#end(new ModelError(`${said} Check its login or key.`, "refused"));
    else {
      this.#host.transcript.retrying(said, attempt - 1, retry_delay_ms);
      this.#host.stopIfHeld();
    }
  }

  #handleResult(turn: Turn, result: Result): void {
    const { transcript } = this.#host;
    // The totals also include sub-agents and compactions, which are not streamed.
    const usdNanos = Math.max(0, Math.round((result.total_cost_usd ?? 0) * 1e9) - this.#billed.usdNanos);
    this.#bill(addTokens(totalTokensIn(result), this.#billed.tokens, -1), usdNanos);
    turn.isRunning = false;
    if (result.terminal_reason?.startsWith("aborted")) return this.#end("stopped");
    if (result.is_error) return this.#end(failureOf(result, turn.error, turn.resetsAt));
    const unfinished = unfinishedIn(result);
    if (unfinished)
      return this.#end(new ModelError(`Claude Code stopped before it had finished: ${unfinished}.`, "refused"));
    if (!transcript.hasText) transcript.say("text", result.result ?? "");
    // A message that missed its round becomes a turn of its own.
    if (turn.queued.size === 0) this.#end("finished");
  }

  #end(ending: "finished" | "stopped" | ModelError): void {
    if (ending instanceof ModelError) this.#turn?.reject(ending);
    else this.#turn?.resolve(ending);
    this.#turn = undefined;
    this.#seen.clear();
  }
}

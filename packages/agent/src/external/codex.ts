import { isDeepStrictEqual } from "node:util";
import { messageOf } from "@fabro/protocol/errors";
import { VERSION } from "@fabro/protocol/version";
import {
  callOf,
  failureOf,
  type Incoming,
  type Item,
  outputOf,
  type Params,
  type RateLimits,
  type Turn,
  tokensOf,
} from "./codex-protocol.ts";
import { allowingRules, threadSettings } from "./codex-settings.ts";
import type { ExternalAgent, Host, Message } from "./external-agent.ts";
import { type Deferred, deferred, type Program } from "./program.ts";

const APPROVALS = ["item/commandExecution/requestApproval", "item/fileChange/requestApproval"];
const METHOD_NOT_FOUND = -32601;

interface Opened {
  model?: string;
  thread: { id: string; turns?: Turn[] };
}

interface Playing {
  ended: Deferred<Turn>;
  id: Deferred<string>;
  isStarted?: boolean;
  /** Sent, and not yet in its history. */
  unheard: Map<string, Message>;
  /** The round has had a call, so another request follows. */
  hasCalls?: boolean;
  keepsCommands?: boolean;
  /** Its question about an MCP call does not name the call. */
  unaskedMcpCalls: Item[];
  retries: number;
}

/** Codex, through `codex app-server`. */
export class Codex implements ExternalAgent {
  readonly via = { stopped: "native", finished: "native" } as const;
  readonly #host: Host;
  readonly #requests = new Map<unknown, Deferred<unknown>>();
  /** By thread, since its sub-agents have their own. */
  readonly #totalTokens = new Map<string | undefined, number>();
  readonly #streamed = new Set<string>();
  #program: Program | undefined;
  #threadId = "";
  #turn: Playing | undefined;
  #limits: RateLimits = {};
  #lastId = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  async open(earlier: string | undefined): Promise<{ sessionId: string; history: string }> {
    const { launch, useModel, session } = this.#host;
    this.#program = await launch("exec codex app-server");
    this.#program.listen<Incoming>((message) => this.#receive(message));
    await this.#must("initialize", {
      clientInfo: { name: "fabro", version: VERSION },
      capabilities: { experimentalApi: true },
    });
    this.#program.send({ method: "initialized" });
    const settings = await this.#threadSettings();
    const resumed =
      earlier &&
      (await this.#request<Opened>("thread/resume", { ...settings, threadId: earlier }).catch(() => undefined));
    const { thread, model = session.choice.model } = resumed || (await this.#must<Opened>("thread/start", settings));
    this.#threadId = thread.id;
    await useModel(model);
    const said = thread.turns?.flatMap(({ items = [] }) => items.filter(({ type }) => type === "userMessage")) ?? [];
    return {
      sessionId: thread.id,
      history: said.flatMap(({ content = [] }) => content.map(({ text }) => text)).join("\n"),
    };
  }

  async prompt(message: Message): Promise<"finished" | "stopped"> {
    const turn: Playing = { ended: deferred(), id: deferred(), unheard: new Map(), unaskedMcpCalls: [], retries: 0 };
    const { effort } = this.#host.session;
    this.#turn = turn;
    await this.#must("turn/start", { ...this.#input(turn, message), effort: effort === "max" ? "xhigh" : effort });
    const { status, error } = await turn.ended.promise;
    if (status === "failed") throw failureOf(error ?? { message: "It gave no reason." }, this.#limits);
    if (status !== "interrupted") return "finished";
    // It leaves its commands running, which is right only for a pause.
    if (!turn.keepsCommands)
      await this.#request("thread/backgroundTerminals/clean", { threadId: this.#threadId }).catch(() => {});
    return "stopped";
  }

  /** It drops the steers that it has not yet taken. They have no proof, so they are sent again. */
  interrupt(isOperators: boolean): void {
    if (this.#turn) this.#turn.keepsCommands = !isOperators;
    this.#turn?.id.promise
      .then((turnId) => this.#request("turn/interrupt", { threadId: this.#threadId, turnId }))
      .catch(() => {});
  }

  attend(): void {
    const turn = this.#turn;
    // One that is sent before the last is heard could overtake it, if that has to be sent again.
    const news = turn?.isStarted && turn.unheard.size === 0 && this.#host.takeNews();
    if (!news) return;
    const input = this.#input(turn, news);
    turn.id.promise.then((expectedTurnId) => this.#request("turn/steer", { ...input, expectedTurnId })).catch(() => {});
  }

  #input(turn: Playing, message: Message): object {
    turn.unheard.set(message.id, message);
    return { threadId: this.#threadId, clientUserMessageId: message.id, input: [{ type: "text", text: message.text }] };
  }

  async #threadSettings(): Promise<object> {
    const { session } = this.#host;
    const { workplace, reporter, visit } = session;
    for (const path of session.isGuarded ? allowingRules(session) : []) {
      const message = `Codex runs the commands that ${path} allows without asking, so this run's permissions and hooks do not see them.`;
      reporter.emit({ event: "agent.warning", properties: { kind: "unguarded", message, visit } });
    }
    const own = await this.#request<{ config?: { model_provider?: string | null } }>("config/read", {
      cwd: workplace.cwd,
    }).catch(() => undefined);
    return threadSettings(this.#host, own?.config?.model_provider ?? "openai");
  }

  #request<Result>(method: string, params: object): Promise<Result> {
    const answer = deferred<unknown>();
    this.#requests.set(++this.#lastId, answer);
    this.#program?.send({ jsonrpc: "2.0", id: this.#lastId, method, params });
    return answer.promise as Promise<Result>;
  }

  #must<Result>(method: string, params: object): Promise<Result> {
    return this.#request<Result>(method, params).catch(async (error: unknown) => {
      throw await this.#program?.fault(`refused ${method}: ${messageOf(error)}`);
    });
  }

  #receive({ id, method, params, result, error }: Incoming): void {
    if (method === undefined) {
      if (id === undefined) throw new Error("it has no method or id");
      if (error) this.#requests.get(id)?.reject(new Error(error.message));
      else this.#requests.get(id)?.resolve(result);
      this.#requests.delete(id);
    } else if (id === undefined) this.#notified(method, params);
    else if (APPROVALS.includes(method)) {
      const { calls } = this.#host.transcript;
      const call = params.command
        ? callOf({ type: "commandExecution", id: params.itemId, command: params.command })
        : undefined;
      if (call) calls.note(call);
      void calls
        .permit(params.itemId)
        .then((refusal) =>
          this.#program?.send({ id, result: { decision: refusal === undefined ? "accept" : "decline" } }),
        );
    } else if (method === "mcpServer/elicitation/request" && params._meta?.codex_approval_kind === "mcp_tool_call")
      void this.#mayCallMcp(params).then((may) =>
        this.#program?.send({ id, result: may ? { action: "accept", content: {} } : { action: "decline" } }),
      );
    else this.#program?.send({ id, error: { code: METHOD_NOT_FOUND, message: "Nobody is there to ask." } });
  }

  async #mayCallMcp({ serverName, _meta }: Params): Promise<boolean> {
    const unasked = this.#turn?.unaskedMcpCalls ?? [];
    const isAsked = ({ server, arguments: args }: Item): boolean =>
      server === serverName && isDeepStrictEqual(args ?? {}, _meta?.tool_params ?? {});
    const at = unasked.findIndex(isAsked);
    const [item] = at < 0 ? [] : unasked.splice(at, 1);
    return item !== undefined && (await this.#host.transcript.calls.permit(item.id)) === undefined;
  }

  #notified(method: string, params: Params): void {
    const { transcript } = this.#host;
    const turn = this.#turn;
    if (method === "account/rateLimits/updated") this.#limits = params.rateLimits;
    if (method === "thread/tokenUsage/updated") this.#count(params);
    if (!turn) return;
    if (method === "item/commandExecution/outputDelta") transcript.calls.output(params.itemId, params.delta);
    if (method === "item/started" || method === "item/completed")
      this.#track(turn, params, method === "item/completed");
    if ((params?.threadId ?? this.#threadId) !== this.#threadId) return;
    switch (method) {
      case "turn/started":
        turn.isStarted = true;
        turn.id.resolve(params.turn.id);
        return this.attend();
      case "item/agentMessage/delta":
        return this.#sayPartOf(params.itemId, params.delta);
      case "item/reasoning/summaryTextDelta":
      case "item/reasoning/textDelta":
        return transcript.say("reasoning", params.delta);
      case "item/completed": {
        const { id, type, clientId, text } = params.item;
        if (type === "agentMessage" && text && !this.#streamed.has(id)) this.#sayPartOf(id, text);
        turn.unheard.get(clientId ?? "")?.heard();
        if (turn.unheard.delete(clientId ?? "")) this.attend();
        return;
      }
      case "error":
        if (!params.willRetry) return;
        transcript.retrying(`Codex: ${params.error.message}`, turn.retries++);
        return this.#host.stopIfHeld();
      case "turn/completed":
        this.#turn = undefined;
        this.#streamed.clear();
        return turn.ended.resolve(params.turn);
    }
  }

  #sayPartOf(itemId: string, text: string): void {
    const { transcript } = this.#host;
    transcript.say("text", transcript.hasText && !this.#streamed.has(itemId) ? `\n\n${text}` : text);
    this.#streamed.add(itemId);
  }

  #track(turn: Playing, { item }: Params, isCompleted: boolean): void {
    const { calls } = this.#host.transcript;
    const call = callOf(item);
    if (!call) return;
    turn.hasCalls = true;
    calls.note(call);
    if (isCompleted) calls.end(item.id, outputOf(item), item.status === "failed" || item.status === "declined");
    else if (item.type === "webSearch") calls.start(item.id);
    turn.unaskedMcpCalls = turn.unaskedMcpCalls.filter(({ id }) => id !== item.id);
    if (item.type === "mcpToolCall" && !isCompleted) turn.unaskedMcpCalls.push(item);
  }

  /** It reports a round's usage once the round's calls have ended, and also the old total when a thread is resumed. */
  #count({ threadId, tokenUsage: { total, last } }: Params): void {
    const { transcript, costOf, stopIfHeld } = this.#host;
    const turn = this.#turn;
    const isNew = total.totalTokens !== this.#totalTokens.get(threadId);
    this.#totalTokens.set(threadId, total.totalTokens);
    if (!turn?.isStarted || !isNew) return;
    const tokens = tokensOf(last);
    transcript.bill({ tokens, usdNanos: costOf(tokens) });
    if (!turn.hasCalls) return;
    turn.hasCalls = false;
    transcript.settle();
    stopIfHeld();
  }
}

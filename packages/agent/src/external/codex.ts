import { isDeepStrictEqual } from "node:util";
import { capabilitiesOf, nearestEffort } from "@fabro/models";
import { ModelError } from "@fabro/models/client";
import { mediaTypeOf, messageOf, VERSION } from "@fabro/protocol";
import { type Deferred, deferred } from "@fabro/system";
import type { GivenAnswer } from "../tools/ask-user.ts";
import { HOOK_COMMAND, HOOK_FLAGS, serveHook } from "./codex-hook.ts";
import type { HookList, Incoming, Item, Params, RateLimits, Turn } from "./codex-protocol.ts";
import { callOf, failureOf, outputOf, tokensOf } from "./codex-protocol.ts";
import { answerMessage, answerRequest, isSavedIn } from "./codex-questions.ts";
import { type OwnSettings, threadSettings } from "./codex-settings.ts";
import type { ExternalAgent, Host, Message, Opened } from "./external-agent.ts";
import { MAIN } from "./meter.ts";
import type { Program } from "./program.ts";

const APPROVALS = ["item/commandExecution/requestApproval", "item/fileChange/requestApproval"];
const METHOD_NOT_FOUND = -32601;

interface OpenedThread {
  model?: string;
  thread: { id: string; path?: string | null; turns?: Turn[] };
  lackedCalls?: string[];
}

interface ActiveTurn {
  ended: Deferred<Turn>;
  id: Deferred<string>;
  isStarted?: boolean;
  /** Sent, and not yet in Codex's history. */
  unconfirmed: Map<string, Message>;
  /** Steers have been taken, and their images are being loaded. */
  isLoading?: boolean;
  /** The round has had a call, so another request follows. */
  hasCalls?: boolean;
  keepsCommands?: boolean;
  /** A message with questions, for which the turn is stopped. */
  asking?: Item;
  /** Codex's approval request for an MCP call has no call id, so it is matched against these. */
  unaskedMcpCalls: Item[];
  retries: number;
}

/** Codex, through `codex app-server`. */
export class Codex implements ExternalAgent {
  readonly via = { stopped: "native", finished: "native" } as const;
  readonly #host: Host;
  readonly #requests = new Map<unknown, Deferred<unknown>>();
  /** By thread, since each Codex sub-agent has its own. */
  readonly #totalTokens = new Map<string | undefined, number>();
  readonly #streamed = new Set<string>();
  #program: Program | undefined;
  #threadId = "";
  #threadPath: string | null | undefined;
  #turn: ActiveTurn | undefined;
  #limits: RateLimits = {};
  #lastId = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  readonly canCut = true;

  async open(earlier: string | undefined, cutBefore?: string): Promise<Opened> {
    const { launch, useModel, session, paidBy } = this.#host;
    // Some versions would send the login to this address.
    const program = `${paidBy === "login" && session.env.OPENAI_BASE_URL ? "env -u OPENAI_BASE_URL " : ""}codex app-server`;
    this.#program = session.isGuarded
      ? await launch(`exec ${program} ${HOOK_FLAGS}`, await serveHook(this.#host))
      : await launch(`exec ${program}`);
    this.#program.listen<Incoming>((message) => this.#receive(message));
    await this.#requestOrFault("initialize", {
      clientInfo: { name: "fabro", version: VERSION },
      capabilities: { experimentalApi: true },
    });
    this.#program.send({ method: "initialized" });
    const settings = await this.#threadSettings();
    const reopening =
      earlier && cutBefore !== undefined
        ? this.#forkBefore(earlier, cutBefore, settings)
        : earlier && this.#request<OpenedThread>("thread/resume", { ...settings, threadId: earlier });
    const resumed = reopening && (await reopening.catch(() => undefined));
    // The raw events tell a request's usage before its calls run. A resumed thread cannot have them.
    const { thread, model = session.choice.model } =
      resumed ||
      (await this.#requestOrFault<OpenedThread>("thread/start", { ...settings, experimentalRawEvents: true }));
    this.#threadId = thread.id;
    this.#threadPath = thread.path;
    await useModel(model);
    const said = thread.turns?.flatMap(({ items = [] }) => items.filter(({ type }) => type === "userMessage")) ?? [];
    return {
      sessionId: thread.id,
      history: said.flatMap(({ content = [] }) => content.map(({ text }) => text)).join("\n"),
      lackedCalls: resumed ? resumed.lackedCalls : undefined,
    };
  }

  async hasAnswer(answer: GivenAnswer): Promise<boolean> {
    const path = this.#threadPath;
    return path ? isSavedIn(this.#host.session.toolEnvironment.sandbox.pathOutside(path) ?? path, answer) : false;
  }

  /** Codex cuts only between turns, so the driver retells the start of the turn that made the call. */
  async #forkBefore(threadId: string, callId: string, settings: object): Promise<OpenedThread | undefined> {
    const { turns = [] } = (await this.#request<OpenedThread>("thread/read", { threadId, includeTurns: true })).thread;
    const at = turns.findIndex(({ items = [] }) => items.some(({ id }) => id === callId));
    const lastTurnId = turns[at - 1]?.id;
    if (lastTurnId === undefined) return undefined;
    const forked = await this.#request<OpenedThread>("thread/fork", { ...settings, threadId, lastTurnId });
    return { ...forked, lackedCalls: turns[at]?.items?.map(({ id }) => id) };
  }

  async prompt(message: Message): Promise<"finished" | "stopped"> {
    const turn: ActiveTurn = {
      ended: deferred(),
      id: deferred(),
      unconfirmed: new Map(),
      unaskedMcpCalls: [],
      retries: 0,
    };
    const { effort } = this.#host.session;
    this.#turn = turn;
    await this.#requestOrFault("turn/start", {
      ...this.#input(turn, message),
      effort: nearestEffort(effort, capabilitiesOf(this.#host.transcript.meter.model)?.efforts ?? (effort && [effort])),
    });
    const { status, error } = await turn.ended.promise;
    const { signal } = this.#host.transcript.calls;
    if (turn.asking && !error && !signal.aborted) {
      const answer = await answerMessage(this.#host, turn.asking, [...turn.unconfirmed.values()]);
      if (!signal.aborted) return this.prompt(answer);
      turn.keepsCommands = !this.#host.session.steers.roundSignal().aborted;
    } else if (status === "completed") return "finished";
    if (status !== "interrupted" && status !== "completed")
      throw failureOf(error ?? { message: `The turn ended with status ${status}.` }, this.#limits);
    // Codex leaves commands running after an interrupt, which is right only for a pause.
    if (!turn.keepsCommands)
      await this.#request("thread/backgroundTerminals/clean", { threadId: this.#threadId }).catch(() => {});
    return "stopped";
  }

  /** Codex drops the steers that it has not yet taken. They are unconfirmed, so the driver sends them again. */
  interrupt(isFromOperator: boolean): void {
    if (this.#turn) this.#turn.keepsCommands = !isFromOperator;
    this.#turn?.id.promise
      .then((turnId) => this.#request("turn/interrupt", { threadId: this.#threadId, turnId }))
      .catch(() => {});
  }

  sendPendingSteers(): void {
    const turn = this.#turn;
    // Send one message at a time: a later one could overtake an unconfirmed one that has to be resent.
    const pending =
      turn?.isStarted &&
      !turn.isLoading &&
      !turn.asking &&
      turn.unconfirmed.size === 0 &&
      this.#host.takePendingSteers();
    if (!pending) return;
    turn.isLoading = true;
    Promise.all([pending, turn.id.promise])
      .then(([message, expectedTurnId]) => {
        turn.isLoading = false;
        return this.#request("turn/steer", { ...this.#input(turn, message), expectedTurnId });
      })
      .catch(() => {});
  }

  #input(turn: ActiveTurn, message: Message): object {
    turn.unconfirmed.set(message.id, message);
    // As a data URL, an image needs no file that a sandbox would have to show.
    const images = message.images.map((image) => ({
      type: "image",
      url: `data:${mediaTypeOf(image)};base64,${image.base64}`,
    }));
    const input = [{ type: "text", text: message.text }, ...images];
    return { threadId: this.#threadId, clientUserMessageId: message.id, input };
  }

  async #threadSettings(): Promise<object> {
    const { toolEnvironment, isGuarded } = this.#host.session;
    const own = await this.#request<{ config?: OwnSettings }>("config/read", {
      cwd: toolEnvironment.cwd,
    }).catch(() => undefined);
    return threadSettings(this.#host, own?.config ?? {}, isGuarded ? await this.#hookTrust() : {});
  }

  /** Codex runs a hook only once its hash is trusted. This trusts fabro's alone, and only in this thread. */
  async #hookTrust(): Promise<object> {
    const cwds = [this.#host.session.toolEnvironment.cwd];
    const listed = await this.#request<HookList>("hooks/list", { cwds }).catch(() => undefined);
    const hook = listed?.data.flatMap(({ hooks }) => hooks).find(({ command }) => command === HOOK_COMMAND);
    if (hook?.enabled) return { "hooks.state": { [hook.key]: { trusted_hash: hook.currentHash } } };
    const message =
      "Codex does not run fabro's hook, so this stage's permissions and hooks cannot be enforced. Update Codex, and check that its managed settings allow hooks.";
    throw new ModelError(message, "refused");
  }

  #request<Result>(method: string, params: object): Promise<Result> {
    const answer = deferred<unknown>();
    this.#requests.set(++this.#lastId, answer);
    this.#program?.send({ jsonrpc: "2.0", id: this.#lastId, method, params });
    return answer.promise as Promise<Result>;
  }

  #requestOrFault<Result>(method: string, params: object): Promise<Result> {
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
    } else if (id === undefined) this.#handleNotification(method, params);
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
    else if (method === "item/tool/requestUserInput" && params.threadId === this.#threadId) {
      if (this.#turn) this.#turn.hasCalls = true;
      void answerRequest(this.#host, params).then((result) => this.#program?.send({ id, result }));
    } else this.#program?.send({ id, error: { code: METHOD_NOT_FOUND, message: "Nobody is there to ask." } });
  }

  async #mayCallMcp({ serverName, _meta }: Params): Promise<boolean> {
    const unasked = this.#turn?.unaskedMcpCalls ?? [];
    const isAsked = ({ server, arguments: args }: Item): boolean =>
      server === serverName && isDeepStrictEqual(args ?? {}, _meta?.tool_params ?? {});
    const at = unasked.findIndex(isAsked);
    const [item] = at < 0 ? [] : unasked.splice(at, 1);
    return item !== undefined && (await this.#host.transcript.calls.permit(item.id)) === undefined;
  }

  #handleNotification(method: string, params: Params): void {
    const { transcript } = this.#host;
    const turn = this.#turn;
    if (method === "account/rateLimits/updated") this.#limits = params.rateLimits;
    if (method === "thread/tokenUsage/updated") this.#recordUsage(params);
    if (!turn) return;
    if (method === "turn/started") transcript.meter.sent(this.#requestKey(params.threadId));
    if (method === "rawResponse/completed" && params.usage)
      transcript.meter.revise(tokensOf(params.usage), this.#requestKey(params.threadId));
    if (method === "turn/completed" && params.turn.status === "completed")
      transcript.meter.close(this.#requestKey(params.threadId));
    if (method === "item/commandExecution/outputDelta") transcript.calls.output(params.itemId, params.delta);
    if (method === "item/started" || method === "item/completed")
      this.#track(turn, params, method === "item/completed");
    if ((params?.threadId ?? this.#threadId) !== this.#threadId) return;
    switch (method) {
      case "turn/started":
        turn.isStarted = true;
        turn.id.resolve(params.turn.id);
        return this.sendPendingSteers();
      case "turn/plan/updated":
        return transcript.calls.showPlan(params.plan);
      case "item/agentMessage/delta":
        return this.#sayPartOf(params.itemId, params.delta);
      case "item/reasoning/summaryTextDelta":
      case "item/reasoning/textDelta":
        return transcript.say("reasoning", params.delta);
      case "item/completed": {
        const { id, type, clientId, text, questions } = params.item;
        if (questions?.length && this.#host.session.askUser && !turn.asking) {
          turn.asking = params.item;
          this.interrupt(false);
        }
        if (type === "agentMessage" && text && !this.#streamed.has(id)) this.#sayPartOf(id, text);
        turn.unconfirmed.get(clientId ?? "")?.confirmDelivery();
        if (turn.unconfirmed.delete(clientId ?? "")) this.sendPendingSteers();
        return;
      }
      case "error":
        if (!params.willRetry) return;
        transcript.retrying(`Codex: ${params.error.message}`, turn.retries++);
        this.#host.stopIfHeld();
        return transcript.meter.sentUnless(transcript.calls.signal);
      case "turn/completed":
        this.#turn = undefined;
        this.#streamed.clear();
        return turn.ended.resolve(params.turn);
    }
  }

  #requestKey(threadId = this.#threadId): string {
    return threadId === this.#threadId ? MAIN : threadId;
  }

  #sayPartOf(itemId: string, text: string): void {
    const { transcript } = this.#host;
    transcript.meter.sent();
    transcript.say("text", transcript.hasText && !this.#streamed.has(itemId) ? `\n\n${text}` : text);
    this.#streamed.add(itemId);
  }

  #track(turn: ActiveTurn, { item }: Params, isCompleted: boolean): void {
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

  /** Codex reports a round's usage once its calls have ended, and repeats the old total when a thread is resumed. */
  #recordUsage({ threadId, tokenUsage: { total, last } }: Params): void {
    const { transcript, stopIfHeld } = this.#host;
    const { meter, calls } = transcript;
    const turn = this.#turn;
    const isNew = total.totalTokens !== this.#totalTokens.get(threadId);
    this.#totalTokens.set(threadId, total.totalTokens);
    if (!turn?.isStarted || !isNew) return;
    const tokens = tokensOf(last);
    const key = this.#requestKey(threadId);
    meter.close(key);
    meter.bill(meter.priced(tokens));
    if (key === MAIN) meter.contextTokens = tokens.total_tokens;
    if (key === MAIN) transcript.endStep();
    if (turn.hasCalls || turn.unconfirmed.size > 0) meter.sentUnless(calls.signal, key);
    if (!turn.hasCalls) return;
    turn.hasCalls = false;
    meter.settle();
    stopIfHeld();
  }
}

import type { ModelFacts } from "@fabro/models";
import { CHARACTERS_PER_TOKEN } from "@fabro/models/client";
import { addTokens, billed, NO_TOKENS, type PropertiesOf, type Tokens } from "@fabro/protocol";
import { transcriptOf } from "../conversation/compaction.ts";
import type { ExternalSession } from "./external-agent.ts";

/** About what these programs' own instructions and tool definitions take. */
const OWN_PROMPT_TOKENS = 10_000;
/** The key of the agent's own request. Each of its sub-agents has another. */
export const MAIN = "main";

export interface Spent {
  tokens: Tokens;
  /** Absent if the price is unknown. */
  usdNanos?: number;
  /** What a cap counts if the price is unknown. */
  assumedNanos?: number;
}

export const NOTHING_SPENT: Spent = { tokens: NO_TOKENS, usdNanos: 0 };

export function addSpent(a: Spent, b: Spent): Spent {
  const sum = (x?: number, y?: number): number | undefined => (x === undefined || y === undefined ? undefined : x + y);
  return {
    tokens: addTokens(a.tokens, b.tokens),
    usdNanos: sum(a.usdNanos, b.usdNanos),
    assumedNanos: sum(a.usdNanos ?? a.assumedNanos, b.usdNanos ?? b.assumedNanos),
  };
}

export function estimatedTokens(input_tokens: number, output_tokens = 0): Tokens {
  return { ...NO_TOKENS, input_tokens, output_tokens, total_tokens: input_tokens + output_tokens, estimated: true };
}

const tokensIn = (characters: number): number => Math.ceil(characters / CHARACTERS_PER_TOKEN);

/** Bills an external agent's requests from its reports, or by estimate if a request ends before it is reported. */
export class Meter {
  /** The requested model, until the program reports which one it uses. */
  model: string;
  prices: ModelFacts | undefined;
  /** The size of the agent's next request, as far as fabro can tell. */
  contextTokens = OWN_PROMPT_TOKENS;
  /** The turn's finished requests, for an agent that reports only when the turn ends. */
  finished = NOTHING_SPENT;
  readonly #session: ExternalSession;
  readonly #requests = new Map<string, { tokens: Tokens; replyLength: number; hasReply: boolean }>();
  #unbilled = NOTHING_SPENT;

  constructor(session: ExternalSession) {
    this.#session = session;
    this.model = session.choice.model;
    for (const turn of session.conversation.turns) this.addToContext(transcriptOf(turn, 2 ** 28));
  }

  /** What has been spent without a report so far. */
  get unreported(): Spent {
    const open = [...this.#requests.keys()].map((key) => this.#estimateOf(key));
    return open.reduce(addSpent, this.finished);
  }

  priced(tokens: Tokens): Spent {
    const usdNanos = this.prices?.costOf(tokens);
    const highest = usdNanos === undefined ? this.prices?.highestCostOf(tokens) : undefined;
    // Claude Code reports the cost of everything else, so one unpriced estimate must not make the total unknown.
    return this.#session.program === "claude"
      ? { tokens, usdNanos: usdNanos ?? highest }
      : { tokens, usdNanos, assumedNanos: highest };
  }

  addToContext(text: string): void {
    this.contextTokens += tokensIn(text.length);
  }

  /** Records a request as in flight, unless one with this key already is. */
  sent(key = MAIN): void {
    if (this.#requests.has(key)) return;
    this.#requests.set(key, { tokens: estimatedTokens(this.contextTokens), replyLength: 0, hasReply: false });
    this.settle();
  }

  /** Another request follows a round of calls, unless the turn is stopped right there. */
  sentUnless(stopped: AbortSignal, key = MAIN): void {
    setImmediate(() => stopped.aborted || this.sent(key));
  }

  streamed(text: string): void {
    const request = this.#requests.get(MAIN);
    if (request) Object.assign(request, { replyLength: request.replyLength + text.length, hasReply: true });
  }

  /** Replaces a request's estimate with the agent's provisional count. */
  revise(tokens: Tokens, key = MAIN): void {
    this.#requests.set(key, { tokens: { ...tokens, estimated: true }, replyLength: 0, hasReply: true });
    this.settle();
  }

  /** Stops waiting for a request's report, and gives its estimate. */
  close(key = MAIN): Spent {
    const estimate = this.#estimateOf(key);
    this.#requests.delete(key);
    return estimate;
  }

  /** Providers charge for a stream that broke, but not for a request that they turned away. */
  failed(): void {
    const hasReply = this.#requests.get(MAIN)?.hasReply;
    const estimate = this.close();
    if (hasReply) this.bill(estimate);
  }

  /** The amount is journaled with the next reply, or at `settle`. */
  bill(spent: Spent): void {
    this.#unbilled = addSpent(this.#unbilled, spent);
  }

  /** Bills the outstanding estimates. Call it when a turn ends, since no report comes after that. */
  billUnreported(): void {
    this.bill(this.unreported);
    this.#requests.clear();
    this.finished = NOTHING_SPENT;
  }

  /** Bills the spending that was still unreported when the previous worker died. */
  billLost(): void {
    const { conversation, reporter, visit } = this.#session;
    if (!conversation.lastBill?.unreported) return;
    const { model, provider, unreported: lost } = conversation.lastBill;
    const properties = { model, provider, ...billed(lost.tokens, lost.usdNanos, lost.assumedNanos), visit };
    reporter.emit({ event: "agent.usage", properties });
  }

  settle(): void {
    const { reporter, conversation } = this.#session;
    const properties = this.takeBill();
    const { billing, cost_usd_nanos, unreported } = properties;
    if (billing.total_tokens > 0 || cost_usd_nanos !== 0 || unreported || conversation.lastBill?.unreported)
      reporter.emit({ event: "agent.usage", properties });
  }

  takeBill(): PropertiesOf<"agent.usage"> {
    const { tokens, usdNanos, assumedNanos } = this.#unbilled;
    this.#unbilled = NOTHING_SPENT;
    const { program: provider, visit } = this.#session;
    const { unreported } = this;
    const bill = { model: this.model, provider, ...billed(tokens, usdNanos, assumedNanos), visit };
    return unreported.tokens.total_tokens > 0 ? { ...bill, unreported } : bill;
  }

  #estimateOf(key: string): Spent {
    const request = this.#requests.get(key);
    return request
      ? this.priced(addTokens(request.tokens, estimatedTokens(0, tokensIn(request.replyLength))))
      : NOTHING_SPENT;
  }
}

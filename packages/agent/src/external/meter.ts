import type { ModelFacts } from "@fabro/models";
import type { PropertiesOf, Tokens } from "@fabro/protocol";
import { addTokens, billed, NO_TOKENS } from "@fabro/protocol";
import { transcriptOf } from "../conversation/compaction.ts";
import type { ExternalSession } from "./external-agent.ts";

const CHARACTERS_PER_TOKEN = 4;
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

export const NOTHING: Spent = { tokens: NO_TOKENS, usdNanos: 0 };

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

/** Counts an external agent's requests: by its reports, and by an estimate where a request is cut short before its report. */
export class Meter {
  /** The program's own word on it, once it has given one. */
  model: string;
  prices: ModelFacts | undefined;
  /** The size of the agent's next request, as far as fabro can tell. */
  contextTokens = OWN_PROMPT_TOKENS;
  /** The turn's finished requests, for an agent that reports only when the turn ends. */
  finished = NOTHING;
  readonly #session: ExternalSession;
  readonly #requests = new Map<string, { tokens: Tokens; replyLength: number; hasReply: boolean }>();
  #unbilled = NOTHING;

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
    // Claude Code's own figure stands for the rest, and one estimate must not make that total unknown.
    return this.#session.program === "claude"
      ? { tokens, usdNanos: usdNanos ?? highest }
      : { tokens, usdNanos, assumedNanos: highest };
  }

  addToContext(text: string): void {
    this.contextTokens += tokensIn(text.length);
  }

  /** A request is on its way, unless one already is. */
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

  /** What the agent says of a request before it can be billed. */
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

  /** It goes into the journal with the next reply, or at `settle`. */
  bill(spent: Spent): void {
    this.#unbilled = addSpent(this.#unbilled, spent);
  }

  /** No report comes once a turn has ended. */
  billUnreported(): void {
    this.bill(this.unreported);
    this.#requests.clear();
    this.finished = NOTHING;
  }

  /** Bills what the last worker was still waiting to hear of when it died. */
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
    this.#unbilled = NOTHING;
    const { program: provider, visit } = this.#session;
    const { unreported } = this;
    const bill = { model: this.model, provider, ...billed(tokens, usdNanos, assumedNanos), visit };
    return unreported.tokens.total_tokens > 0 ? { ...bill, unreported } : bill;
  }

  #estimateOf(key: string): Spent {
    const request = this.#requests.get(key);
    return request
      ? this.priced(addTokens(request.tokens, estimatedTokens(0, tokensIn(request.replyLength))))
      : NOTHING;
  }
}

import type * as z from "zod";
import type { EventDraft } from "../events/events.ts";
import type { Tokens } from "../events/values.ts";
import type { SpendingCaps } from "../spec/agent-settings.ts";

export const NO_TOKENS: Tokens = {
  input_tokens: 0,
  output_tokens: 0,
  total_tokens: 0,
  reasoning_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
};
const KINDS = Object.keys(NO_TOKENS) as (keyof typeof NO_TOKENS & `${string}_tokens`)[];

/** The rows of `byStage` for what no stage spent, with their names. A stage's id differs in holding an `@`. */
export const OTHER_ROWS = { hooks: "Run hooks", child_runs: "Child runs", description: "Description" } as const;

const BILLS = [
  "agent.message",
  "agent.compaction.completed",
  "agent.usage",
  "run.described",
  "run.child.billed",
] as const;

export function isBill<Event extends EventDraft>(
  event: Event,
): event is Extract<Event, { event: (typeof BILLS)[number] }> {
  return BILLS.some((name) => name === event.event);
}

export interface Spending {
  tokens: Tokens;
  /** Includes what is assumed for unpriced models. Summed before it is rounded. */
  usdNanos: number;
  /** No total can be shown: a price is unknown, and no cost cap calls for assuming one. */
  hasUnpriced: boolean;
  /** Some of it has no price, not even an assumed one, so a cost cap cannot count it. */
  hasUncounted: boolean;
  /** Some of it is counted at its provider's highest price. */
  hasAssumed: boolean;
  /** For a stage its models, and for a model its stages. */
  relatedIds: Set<string>;
}

export function addTokens(a: Tokens, b: Tokens, sign: 1 | -1 = 1): Tokens {
  const sums = Object.fromEntries(KINDS.map((kind) => [kind, Math.max(0, a[kind] + sign * b[kind])]));
  return { ...NO_TOKENS, ...sums, ...((a.estimated || b.estimated) && { estimated: true }) };
}

/** An event's billing fields. `assumedNanos`, from `highestCostOf`, is used only if `usdNanos` is unknown. */
export function billed(
  tokens: Tokens,
  usdNanos: number | undefined,
  assumedNanos?: number,
): { billing: Tokens; cost_usd_nanos?: number; assumed_usd_nanos?: number } {
  return {
    billing: { ...tokens, total_usd_micros: usdNanos && Math.round(usdNanos / 1000) },
    cost_usd_nanos: usdNanos,
    assumed_usd_nanos: usdNanos === undefined ? assumedNanos : undefined,
  };
}

export type Caps = z.infer<typeof SpendingCaps>;

/** A run's spending and its caps: a fold over its events. */
export interface Billing {
  total: Spending;
  byStage: Map<string, Spending>;
  byModel: Map<string, Spending>;
  /** By child run, the last of its events that is counted here. */
  childSeqs: Map<string, number>;
  caps: Caps;
}

const emptySpending = (): Spending => ({
  tokens: { ...NO_TOKENS },
  usdNanos: 0,
  hasUnpriced: false,
  hasUncounted: false,
  hasAssumed: false,
  relatedIds: new Set(),
});

export function emptyBilling({ max_cost_usd, max_total_tokens }: Caps): Billing {
  return {
    total: emptySpending(),
    byStage: new Map(),
    byModel: new Map(),
    childSeqs: new Map(),
    caps: { max_cost_usd, max_total_tokens },
  };
}

export function withNewCaps(caps: Caps, by: Caps): Caps {
  return {
    max_cost_usd: by.max_cost_usd ?? caps.max_cost_usd,
    max_total_tokens: by.max_total_tokens ?? caps.max_total_tokens,
  };
}

/** A cap is for a whole group of attempts, and each gets an equal part. */
export function sharesOf({ max_cost_usd, max_total_tokens }: Caps, attempts: number): Caps {
  return {
    max_cost_usd: max_cost_usd && max_cost_usd / attempts,
    max_total_tokens: max_total_tokens && Math.max(1, Math.floor(max_total_tokens / attempts)),
  };
}

export function applyToBilling(billing: Billing, event: EventDraft): void {
  // Earlier events were inherited by a fork or a continuation, and are billed to the source run.
  if (event.event === "run.submitted") Object.assign(billing, emptyBilling(billing.caps));
  if (event.event === "run.unpause.requested") {
    billing.caps = withNewCaps(billing.caps, event.properties);
    for (const spending of [billing.total, ...billing.byStage.values(), ...billing.byModel.values()])
      assumePrices(spending, billing.caps);
  }
  if (!isBill(event)) return;
  if (event.event === "run.child.billed")
    billing.childSeqs.set(event.properties.child_run_id, event.properties.child_seq);

  const { model, billing: tokens, cost_usd_nanos, assumed_usd_nanos } = event.properties;
  const entry = (table: Map<string, Spending>, key: string, partner: string | undefined): Spending => {
    const spending = table.get(key) ?? emptySpending();
    table.set(key, spending);
    if (partner !== undefined) spending.relatedIds.add(partner);
    return spending;
  };
  const row =
    event.event === "run.described"
      ? "description"
      : event.event === "run.child.billed"
        ? "child_runs"
        : (event.stage_id ?? "hooks");
  const parts = [entry(billing.byModel, model, event.stage_id), entry(billing.byStage, row, model)];
  for (const spending of [billing.total, ...parts]) {
    for (const kind of KINDS) spending.tokens[kind] += tokens[kind];
    if (tokens.estimated) spending.tokens.estimated = true;
    spending.usdNanos += cost_usd_nanos ?? assumed_usd_nanos ?? 0;
    spending.hasUnpriced ||= cost_usd_nanos === undefined;
    spending.hasUncounted ||= (cost_usd_nanos ?? assumed_usd_nanos) === undefined;
    spending.hasAssumed ||= assumed_usd_nanos !== undefined;
    assumePrices(spending, billing.caps);
  }
}

/** Under a cost cap, the total that is shown is the one that the cap counts. */
function assumePrices(spending: Spending, { max_cost_usd }: Caps): void {
  if (max_cost_usd === undefined || !spending.hasUnpriced || spending.hasUncounted) return;
  spending.hasUnpriced = false;
  spending.tokens.estimated = true;
}

/** Null if any part of it has no known price. */
export function microsOf({ usdNanos, hasUnpriced }: Spending): number | null {
  return hasUnpriced ? null : Math.round(usdNanos / 1000);
}

export function tokensOf(spending: Spending = emptySpending()): Tokens {
  return { ...spending.tokens, total_usd_micros: microsOf(spending) ?? undefined };
}

export function formatUsd(micros: number | null | undefined, isEstimate = false): string {
  if (micros === null || micros === undefined) return "unknown";
  const usd = micros / 1e6;
  return `${isEstimate && usd > 0 ? "~" : ""}$${usd >= 1 || usd === 0 ? usd.toFixed(2) : usd.toFixed(usd >= 0.0001 ? 4 : 6).replace(/(\.\d\d\d*?)0+$/, "$1")}`;
}

let compact: Intl.NumberFormat | undefined;

export function formatTokens(count: number): string {
  compact ??= new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
  return compact.format(count);
}

/** Which cap is used up, if any, and the flag that raises it. */
export function passedCap(
  { total, caps }: Pick<Billing, "total" | "caps">,
  spender = "The run",
): { message: string; flag: string } | undefined {
  const { max_cost_usd, max_total_tokens } = caps;
  const about = total.tokens.estimated ? "an estimated " : "";
  if (max_cost_usd !== undefined && total.usdNanos >= Math.round(max_cost_usd * 1e9)) {
    return {
      message: `${spender} has spent ${about}${formatUsd(total.usdNanos / 1000)}, and its cap is ${formatUsd(max_cost_usd * 1e6)}.`,
      flag: "--max-cost USD",
    };
  }
  if (max_total_tokens === undefined || total.tokens.total_tokens < max_total_tokens) return undefined;
  return {
    message: `${spender} has used ${about}${total.tokens.total_tokens} tokens, and its cap is ${max_total_tokens}.`,
    flag: "--max-total-tokens N",
  };
}

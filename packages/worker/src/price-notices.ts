import { notice } from "@fabro/protocol";
import type { RunView } from "./steering/run-view.ts";

/** Warns, once for each model, that the cost cap counts the model at an assumed price. */
export function announceAssumedPrices({ state, emit, changes }: RunView): void {
  const assumed = (): string[] =>
    state.billing.caps.max_cost_usd === undefined || !state.billing.total.hasAssumed
      ? []
      : [...state.billing.byModel].flatMap(([model, { hasAssumed }]) => (hasAssumed ? model : []));
  const announced = new Set(assumed());
  changes.on("changed", () => {
    for (const model of assumed()) {
      if (announced.has(model)) continue;
      announced.add(model);
      const message = `The price of ${model} is unknown, so the cost cap counts it at its provider's highest price.`;
      emit(notice("warn", "assumed_price", message));
    }
  });
}

import type { ComponentProps, ReactNode } from "react";

/** A comma may stand for the decimal point. "1,000" could mean either, so it is refused. */
const AMOUNT = String.raw`\s*(\d*\.?\d+|\d+,\d{1,2})\s*`;

export const amountIn = (text: string): number => Number(text.replace(",", "."));

/** Not a number field, which drops a comma as it is typed, and so turns 1,5 into 15. */
export function AmountInput(props: ComponentProps<"input">): ReactNode {
  return <input {...props} inputMode="decimal" pattern={AMOUNT} title="A number, such as 2.50" />;
}

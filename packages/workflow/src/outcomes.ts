import type { Outcome } from "@fabro/protocol";

const OUTCOME_WORDS = new Map<string, Outcome>([
  ["succeeded", "succeeded"],
  ["success", "succeeded"],
  ["partially_succeeded", "partially_succeeded"],
  ["partial_success", "partially_succeeded"],
  ["failed", "failed"],
  ["fail", "failed"],
  ["skipped", "skipped"],
]);

/** The outcome that a word stands for, in our spelling or attractor's. */
export function outcomeNamed(word: string): Outcome | undefined {
  return OUTCOME_WORDS.get(word.trim().toLowerCase());
}

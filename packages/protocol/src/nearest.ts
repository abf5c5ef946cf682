import { excerpt } from "./text.ts";

function editDistance(a: string, b: string): number {
  let previous = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let row = 1; row <= a.length; row++) {
    const current = [row];
    for (let column = 1; column <= b.length; column++) {
      const substitution = (previous[column - 1] ?? 0) + (a[row - 1] === b[column - 1] ? 0 : 1);
      current.push(Math.min(substitution, (previous[column] ?? 0) + 1, (current[column - 1] ?? 0) + 1));
    }
    previous = current;
  }
  return previous[b.length] ?? 0;
}

const MAX_COMPARED_LENGTH = 64;
/** Keeps a file with thousands of typos among thousands of names from taking quadratic time. */
const MAX_CANDIDATES = 200;

/** The known name that `name` may be a typo of. Allows two edits, more in a long name, but at most half its length. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const typed = name.slice(0, MAX_COMPARED_LENGTH).toLowerCase();
  let best: { candidate: string; distance: number } | undefined;
  for (const candidate of known.slice(0, MAX_CANDIDATES)) {
    const distance = editDistance(typed, candidate.slice(0, MAX_COMPARED_LENGTH).toLowerCase());
    const isNear = distance <= Math.min(Math.max(2, typed.length / 3), Math.ceil(typed.length / 2));
    if (isNear && candidate !== name && distance < (best?.distance ?? Number.POSITIVE_INFINITY))
      best = { candidate, distance };
  }
  return best?.candidate;
}

/** A guess at what was meant, or else the names to choose from. */
export function didYouMean(name: string, known: readonly string[]): string {
  const guess = nearest(name, known);
  return guess ? `Did you mean ${guess}?` : `Use one of: ${excerpt([...new Set(known)].join(", "), 300)}.`;
}

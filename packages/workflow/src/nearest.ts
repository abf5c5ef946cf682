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

const LONGEST_COMPARED = 64;
/** Keeps a file with thousands of typos among thousands of names from taking quadratic time. */
const MOST_CANDIDATES = 200;

export function nearest(name: string, known: readonly string[]): string | undefined {
  const typed = name.slice(0, LONGEST_COMPARED).toLowerCase();
  let best: { candidate: string; distance: number } | undefined;
  for (const candidate of known.slice(0, MOST_CANDIDATES)) {
    const distance = editDistance(typed, candidate.slice(0, LONGEST_COMPARED).toLowerCase());
    if (candidate !== name && distance < (best?.distance ?? Number.POSITIVE_INFINITY)) best = { candidate, distance };
  }
  return best?.candidate;
}

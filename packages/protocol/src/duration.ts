const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const NUMBER = /^(?:\d+(?:\.\d*)?|\.\d+)$/;

/** Reads `90s`, `1.5s`, `1h30m` or a bare number of seconds, as milliseconds. */
export function parseDuration(text: string): number | undefined {
  const compact = text.trim().toLowerCase();
  if (NUMBER.test(compact)) return Math.round(Number(compact) * 1000);
  let total = 0;
  let read = 0;
  for (const [whole, amount = "", unit = ""] of compact.matchAll(/([\d.]+) ?(ms|s|m|h|d) ?/gy)) {
    if (!NUMBER.test(amount)) return undefined;
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
    read += whole.length;
  }
  return read > 0 && read === compact.length && Number.isFinite(total) ? Math.round(total) : undefined;
}

const ACCELERATOR = /^(?:\[([^\]]+)\]\s*|([\p{L}\p{N}]{1,3})(?:\)\s+| - ))(?=\S)/u;

/** Splits `[K] text`, `K) text` or `K - text` into its key and its text. */
export function splitAccelerator(label: string): { key: string | undefined; text: string } {
  const trimmed = label.trim();
  const match = ACCELERATOR.exec(trimmed);
  return { key: (match?.[1] ?? match?.[2])?.trim(), text: trimmed.slice(match?.[0].length ?? 0).trim() };
}

/** The form in which two labels are compared. */
export function normalizeLabel(label: string): string {
  return splitAccelerator(label).text.normalize().replace(/\s+/g, " ").toLowerCase();
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function byteLength(text: string): number {
  return encoder.encode(text).length;
}

/** Code points, so that an emoji counts once. */
export function characterCount(text: string): number {
  let count = 0;
  for (const _ of text) count++;
  return count;
}

const isContinuationByte = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

export function firstBytes(text: string, limit: number): string {
  const bytes = encoder.encode(text.slice(0, limit + 1));
  let end = Math.min(limit, bytes.length);
  while (isContinuationByte(bytes[end])) end--;
  return decoder.decode(bytes.subarray(0, end));
}

export function lastBytes(text: string, limit: number): string {
  const bytes = encoder.encode(text.slice(-limit - 1));
  let start = Math.max(0, bytes.length - limit);
  while (isContinuationByte(bytes[start])) start++;
  return decoder.decode(bytes.subarray(start));
}

const ROOM_FOR_MARKER = 48;

/** Collects text of any length in bounded memory, and gives back at most `limit` bytes: both ends. */
export class HeadTailBuffer {
  readonly #limit: number;
  #head = "";
  #tail = "";
  bytes = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  add(text: string): void {
    this.bytes += byteLength(text);
    if (this.#head.length <= this.#limit) this.#head += text;
    this.#tail += text;
    if (this.#tail.length > 2 * this.#limit) this.#tail = this.#tail.slice(-this.#limit);
  }

  toString(): string {
    if (this.bytes <= this.#limit) return this.#head;
    const half = Math.floor((this.#limit - ROOM_FOR_MARKER) / 2);
    const head = firstBytes(this.#head, half);
    const tail = lastBytes(this.#tail, half);
    return `${head}\n[... ${this.bytes - byteLength(head) - byteLength(tail)} bytes cut ...]\n${tail}`;
  }
}

export function keepHeadAndTail(text: string, limitBytes: number): string {
  const ends = new HeadTailBuffer(limitBytes);
  ends.add(text);
  return ends.toString();
}

/** Whether `HeadTailBuffer` or `keepHeadAndTailLines` took something out of `text`. */
export const wasCut = (text: string): boolean => /^\[\.\.\. \d+ (?:bytes|lines) cut \.\.\.\]$/m.test(text);

export function keepHeadAndTailLines(text: string, limit: number): string {
  const lines = text.split("\n");
  if (lines.length <= limit) return text;
  const half = Math.floor(limit / 2);
  return [...lines.slice(0, half), `[... ${lines.length - 2 * half} lines cut ...]`, ...lines.slice(-half)].join("\n");
}

export function lastLines(text: string, count: number): string {
  return text.trimEnd().split("\n").slice(-count).join("\n");
}

/** A one-line excerpt. */
export function excerpt(text: string, length: number): string {
  const line = text.trim().replace(/\s+/g, " ");
  if (line.length <= length) return line;
  const characters = [...line.slice(0, 2 * length + 2)];
  return characters.length <= length ? characters.join("") : `${characters.slice(0, length - 1).join("")}…`;
}

/** A Markdown code block that nothing in `text` can close. */
export function fence(text: string): string {
  const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const ticks = "`".repeat(longestRun + 1);
  return `${ticks}\n${text}${text.endsWith("\n") ? "" : "\n"}${ticks}`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
  return `${Math.floor(seconds / 3600)}h${String(Math.floor(seconds / 60) % 60).padStart(2, "0")}m`;
}

/** One word for a POSIX shell. */
export function shellQuote(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

import type { Readable } from "node:stream";

const NEWLINE = 0x0a;

/**
 * Calls `onLine` with each line of a stream of bytes, including a last one that has no newline.
 * `readline` cannot be used for this: from Node 24 it also splits at U+2028 and U+2029, which JSON leaves unescaped.
 */
export function onLines(input: Readable, onLine: (line: string) => void): void {
  let parts: Buffer[] = [];
  const flush = (): void => {
    const line = Buffer.concat(parts).toString();
    parts = [];
    onLine(line.endsWith("\r") ? line.slice(0, -1) : line);
  };
  input.on("data", (chunk: Buffer) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      parts.push(chunk.subarray(start, end));
      flush();
      start = end + 1;
    }
    if (start < chunk.length) parts.push(chunk.subarray(start));
  });
  input.on("end", () => parts.length > 0 && flush());
}

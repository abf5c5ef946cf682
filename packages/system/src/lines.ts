// `readline` cannot be used for JSON: from Node 24 it also splits at U+2028 and U+2029, which JSON leaves unescaped.
import type { Readable } from "node:stream";

const NEWLINE = 0x0a;

/** Splits bytes at newlines only. `onOverlong` is called in place of `onLine` for a line past the limit. */
export function splitLines(
  onLine: (line: string) => void,
  { maxLineBytes = Number.POSITIVE_INFINITY, onOverlong = (): void => {} } = {},
): { push(chunk: Buffer): void; end(): void } {
  let parts: Buffer[] = [];
  let length = 0;
  const collect = (part: Buffer): void => {
    const fitted = length <= maxLineBytes;
    length += part.length;
    if (length <= maxLineBytes) parts.push(part);
    else if (fitted) onOverlong();
  };
  const flush = (): void => {
    const line = length <= maxLineBytes ? Buffer.concat(parts).toString() : undefined;
    [parts, length] = [[], 0];
    if (line !== undefined) onLine(line.endsWith("\r") ? line.slice(0, -1) : line);
  };
  return {
    push(chunk) {
      let start = 0;
      for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
        collect(chunk.subarray(start, end));
        flush();
        start = end + 1;
      }
      collect(chunk.subarray(start));
    },
    end: () => length > 0 && flush(),
  };
}

/** Calls `onLine` with each line of a stream of bytes, including a last one that has no newline. */
export function onLines(input: Readable, onLine: (line: string) => void): void {
  const { push, end } = splitLines(onLine);
  input.on("data", push).on("end", end);
}

// The one place that uses ndjson. It is fed whole lines that start like an object, and never through `pipe`, because it
// is quadratic on a line that arrives in parts, takes a `null` line for the end, and is unpiped by its own error.
import type { Readable } from "node:stream";
import ndjson from "ndjson";
import { splitLines } from "./lines.ts";

interface JsonLinesListener {
  onObject(value: Record<string, unknown>): void;
  onOtherLine(line: string): void;
  onOverlongLine(): void;
}

/** Resolves once `input` has ended, failed or been destroyed. A last line with no newline is dropped as torn. */
export function readJsonLines(input: Readable, maxLineBytes: number, listener: JsonLinesListener): Promise<void> {
  const parser = ndjson.parse();
  let line = "";
  parser.on("error", () => listener.onOtherLine(line)).on("data", listener.onObject);
  const onLine = (text: string): void => {
    line = text.trim();
    if (line.startsWith("{")) parser.write(`${line}\n`);
    else if (line !== "") listener.onOtherLine(line);
  };
  input.on("data", splitLines(onLine, { maxLineBytes, onOverlong: listener.onOverlongLine }).push);
  for (const ending of ["end", "error", "close"]) input.on(ending, () => parser.writable && parser.end());
  return new Promise((resolve) => parser.on("end", resolve));
}

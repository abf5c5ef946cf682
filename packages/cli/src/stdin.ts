import { fstatSync } from "node:fs";
import { createInterface } from "node:readline";

/** A shell's `|` makes a FIFO. What a parent program or `< /dev/null` leaves there is something else. */
export function stdinIsShellPipe(): boolean {
  return fstatSync(0).isFIFO();
}

export async function* stdinText(): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of process.stdin) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

/** Each line as it arrives. Nothing is read until the first is asked for. */
export async function* stdinLines(): AsyncGenerator<string> {
  yield* createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY, terminal: false });
}

import { styleText } from "node:util";
import { plain, type Span, type Style } from "@fabro/format";

export const EXIT = { ok: 0, failure: 1, usage: 2, waitingForAnswer: 3, interrupted: 130, closedPipe: 141 } as const;

/** Flags that every command takes. */
export interface GlobalOptions {
  json?: boolean;
  quiet?: boolean;
  verbose?: boolean;
}

export type { Span, Style };
export { plain };

/** A pipe, a dumb terminal and the log of a CI job get whole lines and nothing else. */
export function takesControlCodes(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== "dumb" && /^(0|false)?$/i.test(process.env.CI ?? "");
}

export function styled(style: Style | undefined, text: string, stream: NodeJS.WriteStream = process.stderr): string {
  // NO_COLOR leaves `inverse` on: it draws the cursor and the selection, without which a view is unusable.
  const isShown = style && takesControlCodes(stream) && (style === "inverse" || !process.env.NO_COLOR);
  return isShown ? styleText(style, plain(text), { validateStream: false }) : plain(text);
}

/** Calls `listener` when the reader of stdout or stderr, such as `head`, closes the pipe. */
export function onClosedPipe(listener: () => void): void {
  for (const stream of [process.stdout, process.stderr])
    stream.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" && listener());
}

export function printResult(text: string): void {
  process.stdout.write(`${plain(text)}\n`);
}

/** JSON.stringify escapes C0 controls, but not C1 or bidirectional controls, which terminals also obey. */
export function printJson(value: unknown): void {
  const json = JSON.stringify(value).replace(
    /[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  process.stdout.write(`${json}\n`);
}

/** Prints `value` under --json, and `text` otherwise. */
export function printEither({ json }: GlobalOptions, value: unknown, text: string): void {
  if (json) printJson(value);
  else printResult(text);
}

export function printProgress(text: string, style?: Style): void {
  process.stderr.write(`${styled(style, text)}\n`);
}

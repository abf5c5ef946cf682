import { styleText } from "node:util";

export const EXIT = { ok: 0, failure: 1, usage: 2, waitingForAnswer: 3, interrupted: 130 } as const;

/** Flags that every command takes. */
export interface GlobalOptions {
  json?: boolean;
  quiet?: boolean;
  verbose?: boolean;
}

/** ECMA-48: a control sequence, a control string up to its terminator, or a plain escape. Node's own stripper leaves most of a title. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for.
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

/** Text from a model, a tool or a file is data: nothing in it may move the cursor, retitle the window or reorder a line. */
export function plain(text: string): string {
  return text
    .replace(ESCAPE_SEQUENCE, "")
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan" | "magenta";

const usesColour = process.stderr.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";

/** For stderr. */
export function styled(style: Style | undefined, text: string): string {
  return style && usesColour ? styleText(style, plain(text), { validateStream: false }) : plain(text);
}

export function printResult(text: string): void {
  process.stdout.write(`${plain(text)}\n`);
}

/** JSON escapes the C0 controls by itself, but not the C1 ones, which terminals obey too. */
export function printJson(value: unknown): void {
  const json = JSON.stringify(value).replace(
    /[\u007f-\u009f]/g,
    (control) => `\\u00${control.charCodeAt(0).toString(16)}`,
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

export function table(rows: readonly (readonly string[])[]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

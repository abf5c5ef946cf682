import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { codeOf, FabroError, messageOf } from "@fabro/protocol";

export const MAX_FILE_BYTES = 4 * 1024 * 1024;

/** A file's text, with line endings made uniform. */
export class Source {
  readonly path: string;
  readonly text: string;
  /** The files that this one refers to, directly or through other files. */
  readonly filesRead: Set<string>;
  #lineStarts: number[] | undefined;

  constructor(path: string, text: string, namedBy?: Source) {
    this.path = path;
    this.filesRead = namedBy?.filesRead ?? new Set();
    this.text = text.replace(/\r\n?/g, "\n");
  }

  /** Line and column count from 1. */
  locate(offset: number): { line: number; column: number; lineText: string } {
    this.#lineStarts ??= [0, ...Array.from(this.text.matchAll(/\n/g), ({ index }) => index + 1)];
    const starts = this.#lineStarts;
    let [low, high] = [0, starts.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((starts[middle] ?? 0) <= offset) low = middle;
      else high = middle - 1;
    }
    const start = starts[low] ?? 0;
    const end = (starts[low + 1] ?? this.text.length + 1) - 1;
    return { line: low + 1, column: offset - start + 1, lineText: this.text.slice(start, end) };
  }
}

export interface Place {
  source: Source;
  offset: number;
}

/** A path written in a file is relative to that file. */
export function pathFrom(source: Source, written: string): string {
  if (written.startsWith("~/")) return join(homedir(), written.slice(2));
  return isAbsolute(written) ? written : join(dirname(source.path), written);
}

/** Throws `invalid_workflow` if the file cannot be read. Pass `namedBy` when the path came from another file. */
export function readSource(path: string, namedBy?: Source): Source {
  const refuse = (reason: string): FabroError => new FabroError("invalid_workflow", `Cannot read ${path}: ${reason}.`);
  namedBy?.filesRead.add(path);
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw refuse(stats.isDirectory() ? "it is a directory" : "it is not a regular file");
    if (stats.size > MAX_FILE_BYTES) throw refuse("it is larger than the limit of 4 MiB");
    return new Source(path, new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)), namedBy);
  } catch (error) {
    if (error instanceof FabroError) throw error;
    if (codeOf(error) === "ENOENT") throw refuse("there is no such file");
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA") throw refuse("it is not UTF-8 text. Save it as UTF-8");
    throw refuse(messageOf(error));
  }
}

import { fstatSync } from "node:fs";
import { FabroError } from "@fabro/protocol";
import { IMAGE_HEAD_BYTES, imageFormatOf } from "@fabro/system";

const NEWLINE = 0x0a;

/** A shell's `|` makes a FIFO. The stdin given by a parent program or by `< /dev/null` is not one. */
export function stdinIsShellPipe(): boolean {
  return fstatSync(0).isFIFO();
}

function notText(bytes: Buffer, what: string): FabroError {
  const start = bytes.toString("latin1", 0, 8);
  let cause =
    "it has bytes of another encoding, or of a binary file. If it is Latin-1, pipe it through: iconv -f latin1";
  if (/^(?:\xff\xfe|\xfe\xff)/.test(start)) cause = "it is UTF-16. Pipe it through: iconv -f utf-16";
  else if (bytes.includes(0))
    cause = "it has NUL bytes, as a binary file or UTF-16 does. For UTF-16: iconv -f utf-16le";
  return new FabroError("invalid_request", `${what} is not UTF-8 text: ${cause} -t utf-8`);
}

/** Decodes one stream in chunks, and throws on bytes that are not text. `what` names the chunk in the error. */
function strictDecoder(): (bytes: Buffer, what: string, isLast: boolean) => string {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  return (bytes, what, isLast) => {
    // NUL is valid UTF-8, but it is the only sign of UTF-16 without a byte order mark.
    if (bytes.includes(0)) throw notText(bytes, what);
    try {
      return decoder.decode(bytes, { stream: !isLast });
    } catch {
      throw notText(bytes, what);
    }
  };
}

export async function* stdinText(chunks: AsyncIterable<Buffer> = process.stdin): AsyncGenerator<string> {
  const decode = strictDecoder();
  for await (const chunk of chunks) yield decode(chunk, "stdin", false);
  yield decode(Buffer.alloc(0), "stdin", true);
}

export async function wholeStdin(chunks?: AsyncIterable<Buffer>): Promise<string> {
  let text = "";
  for await (const chunk of stdinText(chunks)) text += chunk;
  return text;
}

/** Reads enough of stdin to tell whether it is an image. `chunks` has all of it, from the start. */
export async function peekAtStdin(): Promise<{ isImage: boolean; chunks: AsyncIterable<Buffer> }> {
  const rest = process.stdin[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < IMAGE_HEAD_BYTES) {
    const { value, done } = await rest.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* chunks(): AsyncGenerator<Buffer> {
    yield head;
    yield* rest;
  }
  return { isImage: imageFormatOf(head) !== undefined, chunks: chunks() };
}

/**
 * Yields lines as they arrive, and throws at the first that is not text. Reads nothing before the first `next()`.
 * Not readline, which hides bad bytes and, from Node 24, also ends a line at U+2028.
 */
export async function* stdinLines(): AsyncGenerator<string> {
  const decode = strictDecoder();
  let number = 1;
  let line = "";
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
      line += decode(chunk.subarray(start, end), `Line ${number} of stdin`, false);
      start = end;
      if (chunk[end - 1] !== NEWLINE) continue;
      yield line.replace(/\r?\n$/, "");
      line = "";
      number++;
    }
  }
  line += decode(Buffer.alloc(0), `Line ${number} of stdin`, true);
  if (line !== "") yield line;
}

import { fstatSync } from "node:fs";
import { FabroError } from "@fabro/protocol";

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

export async function* stdinText(): AsyncGenerator<string> {
  const decode = strictDecoder();
  for await (const chunk of process.stdin) yield decode(chunk, "stdin", false);
  yield decode(Buffer.alloc(0), "stdin", true);
}

export async function wholeStdin(): Promise<string> {
  let text = "";
  for await (const chunk of stdinText()) text += chunk;
  return text;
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

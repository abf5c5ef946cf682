import type { Readable, Writable } from "node:stream";
import ndjson from "ndjson";
import { decodeMessage, type MessageSchema, Piece, PROTOCOL_VERSION, type Received } from "../envelopes.ts";
import { MAX_LINE_BYTES, PIECE_LENGTH } from "../limits.ts";
import { excerpt } from "../text.ts";

const NEWLINE = 0x0a;
const MAX_PIECES = 256;

/** Calls `onLine` with each whole line, and `onOverlong` in place of one past the limit. A torn last line is dropped. */
function splitLines(onLine: (line: string) => void, onOverlong: () => void): (chunk: Buffer) => void {
  let parts: Buffer[] = [];
  let length = 0;
  const collect = (part: Buffer): void => {
    const fitted = length <= MAX_LINE_BYTES;
    length += part.length;
    if (length <= MAX_LINE_BYTES) parts.push(part);
    else if (fitted) onOverlong();
  };
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      collect(chunk.subarray(start, end));
      if (length <= MAX_LINE_BYTES) onLine(Buffer.concat(parts).toString());
      parts = [];
      length = 0;
      start = end + 1;
    }
    collect(chunk.subarray(start));
  };
}

/**
 * Reads protocol messages until `input` ends, fails or is destroyed.
 *
 * ndjson is fed whole lines that start like an object, and never through `pipe`: it is quadratic on a line that arrives
 * in parts, takes a `null` line for the end of the stream, and is unpiped by its own error on a bad line.
 */
export function readMessages<Message>(
  input: Readable,
  schema: MessageSchema<Message>,
  receive: (received: Received<Message>) => void,
): Promise<void> {
  const parser = ndjson.parse();
  let line = "";
  let pieces: string[] = [];

  const skipLine = (): void =>
    receive({ kind: "skipped", reason: `a line that is not a JSON object: ${excerpt(line, 80)}` });

  const addPiece = (value: Record<string, unknown>): void => {
    const piece = Piece.safeParse(value).data;
    if (!piece || pieces.push(piece.text) > MAX_PIECES) {
      receive({ kind: "fatal", reason: "a malformed or endless run of pieces" });
    } else if (piece.last) {
      const whole = pieces.join("");
      pieces = [];
      receive(decodeWhole(schema, whole));
    }
  };

  parser.on("error", skipLine);
  parser.on("data", (value: Record<string, unknown>) => {
    if (value.type === "piece" && value.v === PROTOCOL_VERSION) addPiece(value);
    else receive(decodeMessage(schema, value));
  });

  input.on(
    "data",
    splitLines(
      (text) => {
        line = text.trim();
        if (line.startsWith("{")) parser.write(`${line}\n`);
        else if (line !== "") skipLine();
      },
      () => receive({ kind: "fatal", reason: `a line of more than ${MAX_LINE_BYTES} bytes` }),
    ),
  );
  for (const ending of ["end", "error", "close"]) input.on(ending, () => parser.writable && parser.end());
  return new Promise((resolve) => parser.on("end", resolve));
}

function decodeWhole<Message>(schema: MessageSchema<Message>, json: string): Received<Message> {
  try {
    return decodeMessage(schema, JSON.parse(json));
  } catch {
    return { kind: "fatal", reason: "pieces that do not join into a message" };
  }
}

function inPieces(text: string): string[] {
  const count = Math.ceil(text.length / PIECE_LENGTH);
  return Array.from({ length: count }, (_, index) => text.slice(index * PIECE_LENGTH, (index + 1) * PIECE_LENGTH));
}

/** Never waits. What one synchronous step sends leaves in one write, so that it usually shares one sync. */
export function writeMessage<Message extends { type: string }>(output: Writable, message: Message): void {
  if (!output.writable) return;
  if (output.writableCorked === 0) {
    output.cork();
    process.nextTick(() => output.uncork());
  }
  const json = JSON.stringify({ v: PROTOCOL_VERSION, ...message });
  if (Buffer.byteLength(json) < MAX_LINE_BYTES) {
    output.write(`${json}\n`);
    return;
  }
  for (const [index, text] of inPieces(json).entries()) {
    const last = (index + 1) * PIECE_LENGTH >= json.length;
    output.write(`${JSON.stringify({ v: PROTOCOL_VERSION, type: "piece", text, last })}\n`);
  }
}

// Reads and writes messages between the supervisor and a worker. A separate entry point, because it loads zod.
import type { Readable, Writable } from "node:stream";
import { excerpt, MAX_LINE_BYTES, type MessageSchema, PIECE_LENGTH, type Received } from "@fabro/protocol";
import { decodeMessage, Piece, PROTOCOL_VERSION } from "@fabro/protocol/events";
import { readJsonLines } from "./json-lines.ts";

const MAX_PIECES = 256;

/** Reads protocol messages until `input` ends, fails or is destroyed. */
export function readMessages<Message>(
  input: Readable,
  schema: MessageSchema<Message>,
  receive: (received: Received<Message>) => void,
): Promise<void> {
  let pieces: string[] = [];
  const addPiece = (value: Record<string, unknown>): void => {
    const piece = Piece.safeParse(value).data;
    if (!piece || pieces.push(piece.text) > MAX_PIECES) {
      receive({ kind: "fatal", reason: "a malformed piece, or a message in too many pieces" });
    } else if (piece.last) {
      const whole = pieces.join("");
      pieces = [];
      receive(decodeWhole(schema, whole));
    }
  };

  return readJsonLines(input, MAX_LINE_BYTES, {
    onObject: (value) =>
      value.type === "piece" && value.v === PROTOCOL_VERSION ? addPiece(value) : receive(decodeMessage(schema, value)),
    onOtherLine: (line) =>
      receive({ kind: "skipped", reason: `a line that is not a JSON object: ${excerpt(line, 80)}` }),
    onOverlongLine: () => receive({ kind: "fatal", reason: `a line of more than ${MAX_LINE_BYTES} bytes` }),
  });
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

/**
 * Never blocks. Messages sent in the same tick go out in one write, so that they usually share one journal sync.
 * Returns the message's length as JSON, and calls `onWritten` once the pipe has taken all of it.
 */
export function writeMessage<Message extends { type: string }>(
  output: Writable,
  message: Message,
  onWritten?: () => void,
): number {
  if (!output.writable) return 0;
  if (output.writableCorked === 0) {
    output.cork();
    process.nextTick(() => output.uncork());
  }
  const json = JSON.stringify({ v: PROTOCOL_VERSION, ...message });
  if (Buffer.byteLength(json) < MAX_LINE_BYTES) {
    output.write(`${json}\n`, onWritten);
    return json.length;
  }
  for (const [index, text] of inPieces(json).entries()) {
    const last = (index + 1) * PIECE_LENGTH >= json.length;
    const piece = JSON.stringify({ v: PROTOCOL_VERSION, type: "piece", text, last });
    output.write(`${piece}\n`, last ? onWritten : undefined);
  }
  return json.length;
}

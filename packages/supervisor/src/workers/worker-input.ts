import { open } from "node:fs/promises";
import type { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { AskBrief, ControlMessage } from "@fabro/protocol/envelopes";
import { writeMessage } from "@fabro/protocol/node/pipe";
import type { Environment } from "@fabro/protocol/secrets";
import type { Journal } from "../storage/journal.ts";

/** Small enough that encoding one holds up no other run. */
const PIECE_BYTES = 256 * 1024;

export interface WorkerStart {
  env: Environment;
  ask?: AskBrief;
  journal: Pick<Journal, "path" | "size">;
}

/** A worker's stdin. It is sent the journal no faster than it reads, and what follows the journal waits its turn. */
export class WorkerInput {
  readonly #stdin: Writable;
  /** Defined during the replay. */
  #waiting: ControlMessage[] | undefined;

  constructor(stdin: Writable) {
    this.#stdin = stdin;
    stdin.on("error", () => {});
  }

  send(message: ControlMessage): void {
    // A long replay must not look like a lost connection.
    if (this.#waiting && message.type !== "heartbeat") this.#waiting.push(message);
    else writeMessage(this.#stdin, message);
  }

  /** Sends the journal as it stands at the call. Resolves early if the pipe closes, and rejects if the file cannot be read. */
  async replay({ env, ask, journal: { path, size } }: WorkerStart, onProgress?: () => void): Promise<void> {
    const stdin = this.#stdin;
    const waiting: ControlMessage[] = [];
    this.#waiting = waiting;
    writeMessage(stdin, { type: "run.start", env, replay_lines: Math.ceil(size / PIECE_BYTES), ask });
    const decoder = new StringDecoder();
    const buffer = Buffer.allocUnsafe(Math.min(size, PIECE_BYTES));
    const file = await open(path, "r");
    try {
      for (let offset = 0; offset < size && stdin.writable; offset += PIECE_BYTES) {
        const length = Math.min(size - offset, PIECE_BYTES);
        const { bytesRead } = await file.read(buffer, 0, length, offset);
        if (bytesRead < length) throw new Error(`${path} was cut short`);
        if (stdin.writableNeedDrain) await drained(stdin);
        writeMessage(stdin, { type: "run.replay", text: decoder.write(buffer.subarray(0, length)) });
        onProgress?.();
      }
      this.#waiting = undefined;
      for (const message of waiting) this.send(message);
    } finally {
      await file.close();
    }
  }
}

function drained(stream: Writable): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      stream.off("drain", done).off("close", done).off("finish", done);
      resolve();
    };
    stream.on("drain", done).on("close", done).on("finish", done);
  });
}

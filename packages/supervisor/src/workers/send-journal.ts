import { open } from "node:fs/promises";
import type { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { AskTurnConfig, Environment } from "@fabro/protocol";
import { writeMessage } from "@fabro/system/pipe";
import type { Journal } from "../storage/journal.ts";

/** Small enough that encoding one holds up no other run. */
const PIECE_BYTES = 256 * 1024;

export interface WorkerStart {
  env: Environment;
  ask?: AskTurnConfig;
  journal: Pick<Journal, "path" | "size">;
}

/**
 * Starts a worker: sends it the journal as it stands at the call, no faster than it reads.
 * Resolves early if the pipe closes, and rejects if the file cannot be read.
 */
export async function sendJournal(stdin: Writable, start: WorkerStart, onProgress: () => void): Promise<void> {
  const { env, ask } = start;
  const { path, size } = start.journal;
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
      onProgress();
    }
  } finally {
    await file.close();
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

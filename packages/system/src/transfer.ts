// Sends files over a worker's pipe in small pieces, with so few in flight that a control message never waits behind them.
import { appendFileSync, createReadStream, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { TransferMessage } from "@fabro/protocol";
import { untilAborted } from "./abort.ts";
import { deferred } from "./promises.ts";

type FileName = Extract<TransferMessage, { type: "transfer.piece" }>["file"];

const PIECE_BYTES = 32 * 1024;
const [MIN_WINDOW, MAX_WINDOW] = [2, 128];
/** Long enough for an interrupt to reach the model. */
const GIVE_WAY_MS = 40;

/** One end of a pipe. It sends one file at a time. */
export class Transfer {
  readonly #post: (message: TransferMessage) => void;
  readonly #directory: string;
  /** When each piece that has no acknowledgement yet was sent. */
  readonly #inFlight: number[] = [];
  #window = MIN_WINDOW;
  #bestRoundTrip = Number.POSITIVE_INFINITY;
  #acknowledged = deferred<void>();
  #heldUntil = 0;

  /** The files that arrive are written to `directory`. */
  constructor(post: (message: TransferMessage) => void, directory: string) {
    this.#post = post;
    this.#directory = directory;
  }

  pathOf(file: FileName): string {
    return join(this.#directory, `${file}.pack`);
  }

  /** The file is whole on the other side by the time that any later message arrives. */
  async send(file: FileName, path: string, signal: AbortSignal): Promise<void> {
    let first = true;
    for await (const bytes of createReadStream(path, { highWaterMark: PIECE_BYTES })) {
      while (this.#inFlight.length >= this.#window) await untilAborted(this.#acknowledged.promise, signal);
      await this.#turn();
      signal.throwIfAborted();
      this.#inFlight.push(performance.now());
      this.#post({ type: "transfer.piece", file, first, base64: bytes.toString("base64") });
      first = false;
    }
  }

  /** Throws if a piece cannot be written. */
  receive(message: TransferMessage): void {
    if (message.type === "transfer.ack") return this.#onAcknowledged();
    void this.#turn().then(() => this.#post({ type: "transfer.ack" }));
    if (message.first) mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    (message.first ? writeFileSync : appendFileSync)(this.pathOf(message.file), Buffer.from(message.base64, "base64"));
  }

  /** Stops both directions for a moment, which leaves the link and the cores to a control message. */
  giveWay(): void {
    this.#heldUntil = performance.now() + GIVE_WAY_MS;
  }

  async #turn(): Promise<void> {
    // Only once, so that a stream of steers slows a transfer and does not stop it.
    if (this.#heldUntil > performance.now()) await delay(this.#heldUntil - performance.now());
  }

  /** A longer round trip means that pieces are queueing somewhere, and a steer would queue behind them. */
  #onAcknowledged(): void {
    const roundTrip = performance.now() - (this.#inFlight.shift() ?? 0);
    this.#bestRoundTrip = Math.min(this.#bestRoundTrip, roundTrip);
    const change = roundTrip <= 1.5 * this.#bestRoundTrip ? 1 : -1;
    this.#window = Math.min(MAX_WINDOW, Math.max(MIN_WINDOW, this.#window + change));
    this.#acknowledged.resolve();
    this.#acknowledged = deferred();
  }
}

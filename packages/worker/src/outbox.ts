import { once } from "node:events";
import type { Writable } from "node:stream";
import type { LiveEvent, RunEvent, WorkerMessage } from "@fabro/protocol";
import { writeMessage } from "@fabro/system/pipe";
import { PipedImages } from "./images.ts";

/** With more than this unread, a command's output waits. */
const MAX_BACKLOG_BYTES = 256 * 1024;
/**
 * With more than this of live events unread, later ones are dropped. They have their own count, because the log of a
 * command that prints a lot keeps the pipe full.
 */
const MAX_LIVE_BACKLOG_LENGTH = 256 * 1024;

interface Waiter {
  resolve(): void;
  reject(reason: unknown): void;
}

/** The worker's stdout, and which of its events the supervisor has acknowledged. After `stop` it writes nothing. */
export class Outbox {
  readonly images: PipedImages;
  readonly stop: AbortSignal;
  readonly #output: Writable;
  /** In order of sending. */
  readonly #unacknowledged = new Map<string, Waiter[]>();
  #newestId = "";
  #liveBacklog = 0;
  #draining: Promise<void> | undefined;

  constructor(output: Writable, stop: AbortSignal) {
    this.#output = output;
    this.stop = stop;
    this.images = new PipedImages((message) => this.send(message), stop);
    stop.addEventListener("abort", () => {
      for (const waiter of [...this.#unacknowledged.values()].flat()) waiter.reject(stop.reason);
    });
  }

  event(event: RunEvent): void {
    this.#newestId = event.id;
    this.#unacknowledged.set(event.id, []);
    this.send({ type: "event", event });
  }

  live(event: LiveEvent): void {
    if (this.stop.aborted || this.#liveBacklog > MAX_LIVE_BACKLOG_LENGTH) return;
    const length = writeMessage<WorkerMessage>(this.#output, { type: "live", event }, () => {
      this.#liveBacklog -= length;
    });
    this.#liveBacklog += length;
  }

  log(stageId: string, text: string): Promise<void> | undefined {
    this.send({ type: "stage.log", stage_id: stageId, text });
    if (this.#output.writableLength <= MAX_BACKLOG_BYTES || this.stop.aborted) return undefined;
    const done = (): void => {
      this.#draining = undefined;
    };
    this.#draining ??= once(this.#output, "drain", { signal: this.stop }).then(done, done);
    return this.#draining;
  }

  artifact(path: string, bytes: Uint8Array): void {
    this.send({ type: "artifact", path, base64: Buffer.from(bytes).toString("base64") });
  }

  synced(): Promise<void> {
    if (this.stop.aborted) return Promise.reject(this.stop.reason);
    const waiters = this.#unacknowledged.get(this.#newestId);
    return waiters ? new Promise((resolve, reject) => waiters.push({ resolve, reject })) : Promise.resolve();
  }

  acknowledge(id: string): void {
    if (!this.#unacknowledged.has(id)) return;
    for (const [earlier, waiters] of this.#unacknowledged) {
      this.#unacknowledged.delete(earlier);
      for (const waiter of waiters) waiter.resolve();
      if (earlier === id) return;
    }
  }

  send(message: WorkerMessage): void {
    if (!this.stop.aborted) writeMessage(this.#output, message);
  }
}

import type { ControlMessage, WorkerMessage } from "@fabro/protocol";
import { SILENT_BEATS } from "@fabro/protocol";

export type Greeting = Extract<WorkerMessage, { type: "worker.hello" }>;

/** Whether a worker behind a launcher is there. It may wait in a queue for any time before it first answers. */
export class Heartbeat {
  greeting: Greeting | undefined;
  readonly #heartbeatMs: number;
  readonly #send: (message: ControlMessage) => void;
  readonly #onLost: (why: string) => void;
  #beating: NodeJS.Timeout | undefined;
  /** Beats are counted and not timed, so that a supervisor that was itself asleep blames no worker. */
  #unanswered = 0;

  constructor(heartbeatMs: number, send: (message: ControlMessage) => void, onLost: (why: string) => void) {
    this.#heartbeatMs = heartbeatMs;
    this.#send = send;
    this.#onLost = onLost;
    send({ type: "worker.hello", heartbeat_ms: heartbeatMs });
  }

  heard(message: WorkerMessage): void {
    this.#unanswered = 0;
    if (message.type !== "worker.hello" || this.greeting) return;
    this.greeting = message;
    this.#beating = setInterval(() => {
      if (this.#unanswered++ < SILENT_BEATS) return this.#send({ type: "heartbeat" });
      this.close();
      this.#onLost(`was silent for ${(SILENT_BEATS * this.#heartbeatMs) / 1000} s`);
    }, this.#heartbeatMs);
  }

  close(): void {
    clearInterval(this.#beating);
  }
}

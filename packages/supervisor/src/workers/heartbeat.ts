import { type ControlMessage, MAX_MISSED_HEARTBEATS, type WorkerMessage } from "@fabro/protocol";

export type WorkerHello = Extract<WorkerMessage, { type: "worker.hello" }>;

/** Detects a lost remote worker. Beats start only after its hello, since it may wait in a job queue first. */
export class Heartbeat {
  hello: WorkerHello | undefined;
  readonly #heartbeatMs: number;
  readonly #send: (message: ControlMessage) => void;
  readonly #onLost: (why: string) => void;
  #beating: NodeJS.Timeout | undefined;
  /** Beats are counted rather than timed, so that a supervisor waking from sleep does not drop its workers. */
  #unanswered = 0;

  constructor(heartbeatMs: number, send: (message: ControlMessage) => void, onLost: (why: string) => void) {
    this.#heartbeatMs = heartbeatMs;
    this.#send = send;
    this.#onLost = onLost;
    send({ type: "worker.hello", heartbeat_ms: heartbeatMs });
  }

  onMessage(message: WorkerMessage): void {
    this.#unanswered = 0;
    if (message.type !== "worker.hello" || this.hello) return;
    this.hello = message;
    this.#beating = setInterval(() => {
      if (this.#unanswered++ < MAX_MISSED_HEARTBEATS) return this.#send({ type: "heartbeat" });
      this.close();
      this.#onLost(`was silent for ${(MAX_MISSED_HEARTBEATS * this.#heartbeatMs) / 1000} s`);
    }, this.#heartbeatMs);
  }

  close(): void {
    clearInterval(this.#beating);
  }
}

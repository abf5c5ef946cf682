import type { ServerResponse } from "node:http";

const KEEP_ALIVE_MS = 15_000;
/** A client with this much unread is behind: it misses live events, and gets the rest later from the journal. */
const MAX_BACKLOG_BYTES = 256 * 1024;

/** One response of server-sent events. */
export class EventStream {
  readonly #response: ServerResponse;

  constructor(response: ServerResponse, onClose: () => void) {
    this.#response = response;
    // Without the last header, nginx holds events back until its buffer is full.
    const headers = { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" };
    response.writeHead(200, headers).flushHeaders();
    const keepAlive = setInterval(
      () => this.isOpen && !this.isBehind && response.write(": keep-alive\n\n"),
      KEEP_ALIVE_MS,
    );
    const close = (): void => {
      clearInterval(keepAlive);
      onClose();
    };
    if (response.destroyed) queueMicrotask(close);
    else response.once("close", close);
  }

  get isOpen(): boolean {
    return !this.#response.destroyed && !this.#response.writableEnded;
  }

  get isBehind(): boolean {
    return this.#response.writableLength > MAX_BACKLOG_BYTES;
  }

  /** `fieldsOf` gives the lines that go before an event's data. */
  send(lines: readonly string[], fieldsOf: (line: string) => string = () => ""): void {
    if (this.isOpen && lines.length > 0)
      this.#response.write(lines.map((line) => `${fieldsOf(line)}data: ${line}\n\n`).join(""));
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        this.#response.off("drain", done).off("close", done);
        resolve();
      };
      this.#response.on("drain", done).on("close", done);
    });
  }
}

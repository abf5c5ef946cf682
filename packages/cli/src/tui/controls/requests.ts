import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "@fabro/protocol";
import PQueue from "p-queue";
import type { Span } from "../../output.ts";
import { firstRows, paragraph, type Row } from "../../views/cells.ts";

const TIMEOUT_MS = 3000;

/** What a view asks of the supervisor: one thing at a time, so that it happens in the order of the keys. */
export class Requests {
  /** The last thing that there was to say. */
  notice: Span | undefined;
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get areUnderWay(): boolean {
    return this.#queue.size + this.#queue.pending > 0;
  }

  /** A failure becomes the notice. */
  add(request: () => Promise<unknown>): void {
    this.#queue
      .add(request)
      .catch((error: unknown) => {
        this.notice = [messageOf(error), "red"];
      })
      .finally(this.#onChange);
  }

  redraw(): void {
    this.#onChange();
  }

  /** For before leaving. It gives up on a supervisor that does not answer. */
  async done(): Promise<void> {
    await Promise.race([this.#queue.onIdle(), delay(TIMEOUT_MS, undefined, { ref: false })]);
  }

  rows(width: number): Row[] {
    return this.notice ? firstRows(paragraph([""], this.notice, width), 4, [""]) : [];
  }
}

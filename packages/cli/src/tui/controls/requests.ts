import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "@fabro/protocol";
import PQueue from "p-queue";
import type { Span } from "../../output.ts";
import { firstRows, paragraph, type Row } from "../../views/cells.ts";

const TIMEOUT_MS = 3000;

/** A view's requests to the supervisor. They are sent one at a time, to keep the order of the key presses. */
export class Requests {
  /** The latest message for the user. */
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

  /** Waits for pending requests before the view closes. Times out if the supervisor does not answer. */
  async done(): Promise<void> {
    await Promise.race([this.#queue.onIdle(), delay(TIMEOUT_MS, undefined, { ref: false })]);
  }

  rows(width: number): Row[] {
    return this.notice ? firstRows(paragraph([""], this.notice, width), 4, [""]) : [];
  }
}

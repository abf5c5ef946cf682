const SHOWN_WHOLE = 1024 * 1024;
const FLOOD_TAIL = 16 * 1024;
const FLOOD_STEP_MS = 100;

/**
 * What watchers get of one process's output: its first megabyte as it comes, and after that the newest part of each
 * tenth of a second. Nobody can read more, and the supervisor would carry it at the cost of other runs.
 */
export class WatchedOutput {
  readonly #show: (text: string) => void;
  #length = 0;
  #held = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(show: (text: string) => void) {
    this.#show = show;
  }

  add(text: string): void {
    this.#length += text.length;
    if (this.#length <= SHOWN_WHOLE) return this.#show(text);
    this.#held = (text.length < FLOOD_TAIL ? this.#held + text : text).slice(-FLOOD_TAIL);
    this.#timer ??= setTimeout(() => this.flush(), FLOOD_STEP_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#held !== "") this.#show(this.#held.toWellFormed());
    this.#held = "";
  }
}

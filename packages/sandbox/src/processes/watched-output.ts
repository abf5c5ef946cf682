const WHOLE_PER_SECOND = 1024 * 1024;
const FLOOD_TAIL = 16 * 1024;
const FLOOD_STEP_MS = 100;
const GAP = "\n[output skipped]\n";

/**
 * What watchers get of one process's output: all of it as it comes, but while it passes a megabyte a second, only the newest
 * part of each tenth of a second. Nobody can read more, and the supervisor would carry it at the cost of other runs.
 */
export class WatchedOutput {
  readonly #show: (text: string) => void;
  #secondEndsAt = 0;
  #lengthThisSecond = 0;
  #floodEndsAt = 0;
  #held = "";
  #hasGap = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(show: (text: string) => void) {
    this.#show = show;
  }

  add(text: string): void {
    const now = performance.now();
    if (now >= this.#secondEndsAt) {
      this.#secondEndsAt = now + 1000;
      this.#lengthThisSecond = 0;
    }
    this.#lengthThisSecond += text.length;
    if (this.#lengthThisSecond > WHOLE_PER_SECOND) this.#floodEndsAt = now + 1000;
    if (now >= this.#floodEndsAt) {
      this.flush();
      return this.#show(text);
    }
    this.#hasGap ||= this.#held.length + text.length > FLOOD_TAIL;
    this.#held = (text.length < FLOOD_TAIL ? this.#held + text : text).slice(-FLOOD_TAIL);
    this.#timer ??= setTimeout(() => this.flush(), FLOOD_STEP_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // The first line after a gap has lost its start.
    const text = this.#hasGap ? GAP + this.#held.replace(/^[^\n]*\n(?!$)/, "").toWellFormed() : this.#held;
    this.#held = "";
    this.#hasGap = false;
    if (text !== "") this.#show(text);
  }
}

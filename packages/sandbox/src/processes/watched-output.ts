const MAX_LENGTH_PER_SECOND = 1024 * 1024;
const MAX_FLOOD_TAIL_LENGTH = 16 * 1024;
const FLOOD_STEP_MS = 100;
const GAP = "\n[output skipped]\n";

/**
 * Forwards one process's output to watchers. Above a megabyte a second, it sends only the newest part every 100 ms:
 * nobody can read more, and relaying it all would slow the supervisor for other runs.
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
    if (this.#lengthThisSecond > MAX_LENGTH_PER_SECOND) this.#floodEndsAt = now + 1000;
    if (now >= this.#floodEndsAt) {
      this.flush();
      return this.#show(text);
    }
    this.#hasGap ||= this.#held.length + text.length > MAX_FLOOD_TAIL_LENGTH;
    this.#held = (text.length < MAX_FLOOD_TAIL_LENGTH ? this.#held + text : text).slice(-MAX_FLOOD_TAIL_LENGTH);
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

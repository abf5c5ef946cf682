const BARS = "▁▂▃▄▅▆▇█";
const MAX_SECONDS = 120;

/** How many characters arrived in each of the last seconds. */
export class Throughput {
  readonly #bySecond = new Map<number, number>();

  add(characters: number, nowMs: number): void {
    const second = Math.floor(nowMs / 1000);
    this.#bySecond.set(second, (this.#bySecond.get(second) ?? 0) + characters);
    for (const old of this.#bySecond.keys()) {
      if (old > second - MAX_SECONDS) break;
      this.#bySecond.delete(old);
    }
  }

  /** A bar for each second up to this one, and the rate of the last whole second. Only silence gets the lowest bar. */
  sparkline(seconds: number, nowMs: number): { bars: string; perSecond: number } {
    const last = Math.floor(nowMs / 1000);
    const length = Math.max(0, Math.min(seconds, MAX_SECONDS));
    const counts = Array.from({ length }, (_, index) => this.#bySecond.get(last - length + 1 + index) ?? 0);
    const peak = Math.max(1, ...counts);
    const bars = counts.map((count) => BARS[Math.ceil((count / peak) * (BARS.length - 1))]).join("");
    return { bars, perSecond: this.#bySecond.get(last - 1) ?? 0 };
  }
}

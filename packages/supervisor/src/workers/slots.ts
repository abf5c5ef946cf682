import PQueue from "p-queue";

export interface Slot {
  status: "requested" | "granted";
  /** Frees the slot, or withdraws the request. */
  release(): void;
}

/** Limits how many runs work at once. Grants nothing until `open`, so runs found at start-up keep their order. */
export class Slots {
  readonly #queue: PQueue;
  readonly #ofLaunchers = new Map<string, Slots>();

  constructor(limit: number) {
    this.#queue = new PQueue({ concurrency: limit, autoStart: false });
  }

  open(): void {
    this.#queue.start();
    for (const slots of this.#ofLaunchers.values()) slots.open();
  }

  /** Each launcher has a separate pool, whose limit is the `max_runs` most recently passed here. */
  of(launcher: { name: string; max_runs: number } | undefined): Slots {
    if (!launcher) return this;
    const slots = this.#ofLaunchers.get(launcher.name) ?? new Slots(launcher.max_runs);
    this.#ofLaunchers.set(launcher.name, slots);
    slots.#queue.concurrency = launcher.max_runs;
    if (!this.#queue.isPaused) slots.open();
    return slots;
  }

  /** Each generation of child runs has a pool of this size, or parents that wait for them could hold every slot. */
  atDepth(depth: number | undefined): Slots {
    return depth ? this.of({ name: `\0${depth}`, max_runs: this.#queue.concurrency }) : this;
  }

  /** Higher priorities go first. */
  request(priority: number, onGranted: () => void): Slot {
    const released = new AbortController();
    const slot: Slot = { status: "requested", release: () => released.abort() };
    const hold = (): Promise<never> => {
      slot.status = "granted";
      onGranted();
      return new Promise(() => {});
    };
    // `hold` never resolves, so the task keeps its place until `release` aborts it.
    this.#queue.add(hold, { priority, signal: released.signal }).catch(() => {});
    return slot;
  }
}

import PQueue from "p-queue";

export interface Slot {
  status: "requested" | "granted";
  /** Gives it up, or leaves the queue. */
  release(): void;
}

/** The limit on runs at work. It grants nothing until `open`, so that runs found at start-up keep their order. */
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

  /** The slots of a launcher, which are its own. Its limit is the one that was last asked for. */
  of(launcher: { name: string; max_runs: number } | undefined): Slots {
    if (!launcher) return this;
    const slots = this.#ofLaunchers.get(launcher.name) ?? new Slots(launcher.max_runs);
    this.#ofLaunchers.set(launcher.name, slots);
    slots.#queue.concurrency = launcher.max_runs;
    if (!this.#queue.isPaused) slots.open();
    return slots;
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
    // The abort is what ends the task.
    this.#queue.add(hold, { priority, signal: released.signal }).catch(() => {});
    return slot;
  }
}

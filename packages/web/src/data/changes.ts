import { useSyncExternalStore } from "react";

const BETWEEN_RENDERS_MS = 40;

/** Run state is mutated in place, so views subscribe to a counter. A burst of changes causes one render. */
export class Changes {
  readonly #listeners = new Set<() => void>();
  #count = 0;
  #isDue = false;
  #notifiedAt = 0;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  readonly count = (): number => this.#count;

  announce(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => this.#notify(), this.#notifiedAt + BETWEEN_RENDERS_MS - performance.now());
  }

  #notify(): void {
    this.#isDue = false;
    this.#notifiedAt = performance.now();
    this.#count++;
    for (const listener of this.#listeners) listener();
  }
}

export function useChanges(changes: Changes): number {
  return useSyncExternalStore(changes.subscribe, changes.count);
}

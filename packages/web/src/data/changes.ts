import { useSyncExternalStore } from "react";

const BETWEEN_RENDERS_MS = 40;

/** The folds change in place, so views are told by a count. A burst of changes is one render. */
export class Changes {
  readonly #listeners = new Set<() => void>();
  #count = 0;
  #isDue = false;
  #toldAt = 0;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  readonly count = (): number => this.#count;

  announce(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => this.#tell(), this.#toldAt + BETWEEN_RENDERS_MS - performance.now());
  }

  #tell(): void {
    this.#isDue = false;
    this.#toldAt = performance.now();
    this.#count++;
    for (const listener of this.#listeners) listener();
  }
}

export function useChanges(changes: Changes): number {
  return useSyncExternalStore(changes.subscribe, changes.count);
}

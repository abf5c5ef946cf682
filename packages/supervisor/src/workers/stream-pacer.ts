import { availableParallelism } from "node:os";
import type { WorkerLink } from "./worker-link.ts";

/** With these, all workers together read their models' streams about 100 times a second for each core. */
const WORKERS_PER_CORE = 10;
const PAUSE_STEP_MS = 100;

/** Counts this machine's workers, and has them read their models' streams less often when they are many. */
export class StreamPacer {
  readonly #links = new Set<WorkerLink>();
  readonly #workersPerStep: number;

  constructor(cores = availableParallelism()) {
    this.#workersPerStep = cores * WORKERS_PER_CORE;
  }

  add(link: WorkerLink): void {
    this.#links.add(link);
    this.#update();
    void link.ended.then(() => {
      this.#links.delete(link);
      this.#update();
    });
  }

  #update(): void {
    const pauseMs = Math.floor(this.#links.size / this.#workersPerStep) * PAUSE_STEP_MS;
    for (const link of this.#links) link.setStreamPause(pauseMs);
  }
}

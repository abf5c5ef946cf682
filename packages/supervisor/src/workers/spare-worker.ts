import { appendFileSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import type { SpawnedWorker, SpawnWorker } from "./spawn-worker.ts";

/** Delays the next spare, so that it does not compete for CPU with the start of the run that took the last one. */
const REFILL_AFTER_MS = 1500;

/** Copying a longer log would block the supervisor, so such a run starts a new worker instead of the spare. */
const MAX_COPIED_LOG_BYTES = 1024 * 1024;

/** After each launch, keeps one more worker started for `keepMs`, so that the next run need not wait for Node. */
export class SpareWorker {
  readonly #spawnWorker: SpawnWorker;
  readonly #logPath: string;
  readonly #keepMs: number;
  #waiting: SpawnedWorker | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(spawnWorker: SpawnWorker, logPath: string, keepMs: number) {
    this.#spawnWorker = spawnWorker;
    this.#logPath = logPath;
    this.#keepMs = keepMs;
  }

  readonly launch: SpawnWorker = (logPath) => {
    const worker = this.#take(logPath) ?? this.#spawnWorker(logPath);
    clearTimeout(this.#timer);
    if (this.#keepMs > 0) this.#timer = setTimeout(() => this.#refill(), REFILL_AFTER_MS);
    return worker;
  };

  /** Kills the spare without a grace period, since it has no work to finish. */
  async dismiss(): Promise<void> {
    const worker = this.#waiting;
    this.#waiting = undefined;
    clearTimeout(this.#timer);
    worker?.kill();
    await worker?.exited;
  }

  /** The spare's log file replaces the run's, after the run's earlier log is copied into it. */
  #take(logPath: string): SpawnedWorker | undefined {
    const worker = this.#waiting;
    if (!worker) return undefined;
    try {
      if (!worker.stdout.readable) throw new Error("The spare is dying.");
      const logBytes = statSync(logPath, { throwIfNoEntry: false })?.size ?? 0;
      if (logBytes > MAX_COPIED_LOG_BYTES) return undefined;
      if (logBytes > 0) appendFileSync(this.#logPath, readFileSync(logPath));
      renameSync(this.#logPath, logPath);
    } catch {
      void this.dismiss();
      return undefined;
    }
    this.#waiting = undefined;
    return worker;
  }

  #refill(): void {
    this.#timer = setTimeout(() => void this.dismiss(), this.#keepMs);
    if (this.#waiting) return;
    try {
      rmSync(this.#logPath, { force: true });
      const worker = this.#spawnWorker(this.#logPath);
      this.#waiting = worker;
      void worker.exited.then(() => {
        if (this.#waiting === worker) this.#waiting = undefined;
      });
    } catch {
      // Without a spare, the next run spawns its own worker and reports the error.
    }
  }
}

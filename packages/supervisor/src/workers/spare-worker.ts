import { appendFileSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import type { SpawnedWorker, SpawnWorker } from "./spawn-worker.ts";

/** Delays the next spare, so that it does not compete for CPU with the start of the run that took the last one. */
const REFILL_AFTER_MS = 1500;

/** The spares for a group of attempts come later still, so that a brief use of fabro does not pay for them. */
const FILL_UP_AFTER_MS = 8000;

/** Copying a longer log would block the supervisor, so such a run starts a new worker instead of the spare. */
const MAX_COPIED_LOG_BYTES = 1024 * 1024;

/** Each takes about 30 MiB of its own. */
const MAX_SPARES = 3;

/** After each launch, keeps more workers started for `keepMs`, so that the next run or group need not wait for Node. */
export class SpareWorker {
  readonly #spawnWorker: SpawnWorker;
  readonly #logPath: string;
  readonly #keepMs: number;
  /** By the path of its log. */
  readonly #waiting = new Map<string, SpawnedWorker>();
  #wanted = 1;
  #timers: NodeJS.Timeout[] = [];

  constructor(spawnWorker: SpawnWorker, logPath: string, keepMs: number) {
    this.#spawnWorker = spawnWorker;
    this.#logPath = logPath;
    this.#keepMs = keepMs;
  }

  readonly launch: SpawnWorker = (logPath) => {
    const worker = this.#take(logPath) ?? this.#spawnWorker(logPath);
    this.#clearTimers();
    if (this.#keepMs > 0)
      this.#timers = [
        setTimeout(() => this.#refill(this.#wanted), REFILL_AFTER_MS),
        setTimeout(() => this.#refill(MAX_SPARES), FILL_UP_AFTER_MS),
        setTimeout(() => void this.dismiss(), REFILL_AFTER_MS + this.#keepMs),
      ];
    return worker;
  };

  /** Has the next refill start enough for another group of that many attempts. */
  expect(attempts: number): void {
    this.#wanted = Math.max(this.#wanted, Math.min(attempts, MAX_SPARES));
  }

  /** Kills the spares without a grace period, since they have no work to finish. */
  async dismiss(): Promise<void> {
    const workers = [...this.#waiting.values()];
    this.#waiting.clear();
    this.#wanted = 1;
    this.#clearTimers();
    for (const worker of workers) worker.kill();
    await Promise.all(workers.map(({ exited }) => exited));
  }

  /** The spare's log file replaces the run's, after the run's earlier log is copied into it. */
  #take(logPath: string): SpawnedWorker | undefined {
    const [[ownLog, worker] = []] = this.#waiting;
    if (!ownLog || !worker) return undefined;
    try {
      if (!worker.stdout.readable) throw new Error("The spare is dying.");
      const logBytes = statSync(logPath, { throwIfNoEntry: false })?.size ?? 0;
      if (logBytes > MAX_COPIED_LOG_BYTES) return undefined;
      if (logBytes > 0) appendFileSync(ownLog, readFileSync(logPath));
      renameSync(ownLog, logPath);
    } catch {
      void this.dismiss();
      return undefined;
    }
    this.#waiting.delete(ownLog);
    return worker;
  }

  #clearTimers(): void {
    for (const timer of this.#timers.splice(0)) clearTimeout(timer);
  }

  #refill(count: number): void {
    this.#wanted = Math.max(this.#wanted, count);
    try {
      for (let at = 0; at < this.#wanted; at++) this.#start(at === 0 ? this.#logPath : `${this.#logPath}.${at}`);
    } catch {
      // Without a spare, the next run spawns its own worker and reports the error.
    }
  }

  #start(logPath: string): void {
    if (this.#waiting.has(logPath)) return;
    rmSync(logPath, { force: true });
    const worker = this.#spawnWorker(logPath);
    this.#waiting.set(logPath, worker);
    void worker.exited.then(() => this.#waiting.get(logPath) === worker && this.#waiting.delete(logPath));
  }
}

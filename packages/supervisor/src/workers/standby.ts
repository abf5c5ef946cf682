import { appendFileSync, existsSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import type { LaunchedWorker, Launcher } from "./launcher.ts";

/** The next is started only once the run that took the last has had the CPU. */
const REFILL_AFTER_MS = 500;

/** A rebuild or a reinstall replaces the directory, and with it the files that a spare has yet to load. */
const stampOfBuild = (): number | undefined =>
  statSync(new URL(".", import.meta.url), { throwIfNoEntry: false })?.ctimeMs;

/** After each launch, keeps one more worker started for `keepMs`, so that the next run need not wait for Node. */
export class Standby {
  readonly #launcher: Launcher;
  readonly #logPath: string;
  readonly #keepMs: number;
  #waiting: LaunchedWorker | undefined;
  #build: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(launcher: Launcher, logPath: string, keepMs: number) {
    this.#launcher = launcher;
    this.#logPath = logPath;
    this.#keepMs = keepMs;
  }

  readonly launch: Launcher = (logPath) => {
    const worker = this.#take(logPath) ?? this.#launcher(logPath);
    clearTimeout(this.#timer);
    if (this.#keepMs > 0) this.#timer = setTimeout(() => this.#refill(), REFILL_AFTER_MS);
    return worker;
  };

  /** It has been given nothing, so there is nothing for it to finish. */
  async dismiss(): Promise<void> {
    const worker = this.#waiting;
    this.#waiting = undefined;
    clearTimeout(this.#timer);
    worker?.kill();
    await worker?.exited;
  }

  /** Its log becomes the run's, and begins with what the run's earlier workers wrote. */
  #take(logPath: string): LaunchedWorker | undefined {
    const worker = this.#waiting;
    if (!worker) return undefined;
    try {
      if (!worker.stdout.readable || this.#build !== stampOfBuild())
        throw new Error("The spare is dying, or outdated.");
      if (existsSync(logPath)) appendFileSync(this.#logPath, readFileSync(logPath));
      renameSync(this.#logPath, logPath);
    } catch {
      void this.dismiss();
      return undefined;
    }
    this.#waiting = undefined;
    return worker;
  }

  #refill(): void {
    try {
      rmSync(this.#logPath, { force: true });
      this.#build = stampOfBuild();
      const worker = this.#launcher(this.#logPath);
      this.#waiting = worker;
      void worker.exited.then(() => {
        if (this.#waiting === worker) this.#waiting = undefined;
      });
      this.#timer = setTimeout(() => void this.dismiss(), this.#keepMs);
    } catch {
      // The next run launches its own, and reports what is wrong.
    }
  }
}

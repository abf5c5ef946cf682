import { codeOf, messageOf } from "@fabro/protocol";
import { type AppendTo, type EventLog, WRITE_RETRY_MS } from "../storage/event-log.ts";
import type { SpawnedWorker } from "./spawn-worker.ts";
import { type WorkerEnd, WorkerLink, type WorkerOwner } from "./worker-link.ts";

/** Deadlines are wall-clock times, but timers stop while the machine sleeps, so long waits are split up. */
const MAX_TIMER_MS = 30_000;

/** What differs between a run and an Ask Fabro session. Both functions are called in the journal's exclusive turn. */
export interface DriverRules<Append> {
  /** Starts or stops the worker, as the journal's state calls for. */
  reconcile(append: Append): Promise<unknown>;
  /** The worker has exited, and all its events are journaled. */
  afterExit(append: Append, end: WorkerEnd): Promise<unknown>;
  log(message: string): void;
}

/**
 * Keeps a journal's worker in line with it: reconciles after every change, exit and failed write. A relaunch is
 * nothing special, since it acts on the state and never on an event. Call `schedule` to begin.
 */
export class WorkerDriver<Draft, Event extends { seq: number }> {
  link: WorkerLink | undefined;
  isSuspended = false;
  readonly #log: EventLog<Draft, Event>;
  readonly #rules: DriverRules<AppendTo<Draft, Event>>;
  #timer: NodeJS.Timeout | undefined;
  /** Coalesces a burst of changes into one reconcile. */
  #isTurnQueued = false;

  constructor(log: EventLog<Draft, Event>, rules: DriverRules<AppendTo<Draft, Event>>) {
    this.#log = log;
    this.#rules = rules;
    log.on("changed", () => this.schedule());
    log.on("writeFailed", () => {
      this.link?.abandon();
      this.wakeIn(WRITE_RETRY_MS);
    });
  }

  schedule(): void {
    if (this.#isTurnQueued) return;
    this.#isTurnQueued = true;
    this.inTurn(async (append) => {
      this.#isTurnQueued = false;
      if (!this.isSuspended) await this.#rules.reconcile(append);
    });
  }

  /** Replaces any earlier wake-up. */
  wakeIn(ms: number): void {
    clearTimeout(this.#timer);
    if (this.isSuspended || ms === Number.POSITIVE_INFINITY) return;
    this.#timer = setTimeout(() => this.schedule(), Math.min(ms, MAX_TIMER_MS));
  }

  /** After a failure, it reconciles again a little later. */
  inTurn(work: (append: AppendTo<Draft, Event>) => Promise<unknown>): void {
    this.#log.exclusively(work).catch((error: unknown) => {
      if (codeOf(error) !== "journal_unavailable") this.#rules.log(messageOf(error));
      this.wakeIn(WRITE_RETRY_MS);
    });
  }

  connect(owner: WorkerOwner, worker: SpawnedWorker, heartbeatMs?: number): WorkerLink {
    this.link = new WorkerLink(owner, worker, heartbeatMs);
    void this.link.ended.then((end) =>
      this.inTurn((append) => {
        this.link = undefined;
        this.schedule();
        return this.#rules.afterExit(append, end);
      }),
    );
    return this.link;
  }

  /** Stops the worker as a crash would, and launches no other. Resolves once it is gone. */
  async suspend(): Promise<void> {
    this.isSuspended = true;
    clearTimeout(this.#timer);
    await this.#log.exclusively(() => this.link?.stop());
    await this.link?.ended;
  }
}

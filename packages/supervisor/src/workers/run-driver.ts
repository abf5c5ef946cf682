import { rmSync } from "node:fs";
import { notice } from "@fabro/protocol/drafts";
import { codeOf, messageOf } from "@fabro/protocol/errors";
import type { EventDraft } from "@fabro/protocol/events";
import { killLeftovers } from "@fabro/protocol/node/leftovers";
import { groupIsRunning } from "@fabro/protocol/node/processes";
import { type RunState, WORKER_CRASHED } from "@fabro/protocol/run-state";
import { hasWork, isFinished } from "@fabro/protocol/status";
import { dueEvents, nextDeadline, pauseIfStale } from "../due-events.ts";
import { failure } from "../endings.ts";
import type { Append, Run } from "../run.ts";
import { readEnvironment } from "../storage/run-files.ts";
import type { Crowding } from "./crowding.ts";
import { FarSide } from "./far-side.ts";
import type { KeepAwake } from "./keep-awake.ts";
import type { Launcher } from "./launcher.ts";
import type { Slot, Slots } from "./slots.ts";
import { type WorkerEnd, WorkerLink } from "./worker-link.ts";

const MAX_CRASHES_WITHOUT_PROGRESS = 3;
const WRITE_RETRY_MS = 1000;
/** Deadlines are wall-clock times and timers stand still while the machine sleeps, so long waits are taken in steps. */
const LONGEST_TIMER_MS = 30_000;

const launchFailure = (state: RunState, error: unknown): EventDraft[] =>
  failure(state, "launch_failed", `The worker could not be launched: ${messageOf(error)}.`);

export interface DriverOptions {
  launcher: Launcher;
  slots: Slots;
  keepAwake: KeepAwake;
  crowding: Crowding;
  parkAfterMs: number;
  heartbeatMs: number;
  log(message: string): void;
}

/**
 * Keeps one run's worker, slot and timers in line with its journal. It acts on the state and never on an event,
 * so a supervisor that has just started does the same as one that was there all along.
 */
export class RunDriver {
  readonly #run: Run;
  readonly #options: DriverOptions;
  readonly #far: FarSide | undefined;
  #link: WorkerLink | undefined;
  #slot: Slot | undefined;
  #timer: NodeJS.Timeout | undefined;
  #idleSince: number | undefined;
  #scheduled = false;
  #suspended = false;
  #hasTriedCancel = false;
  #isParking = false;
  #isFirstTurn = true;
  /** A worker may have died without ending what it started. */
  #mayHaveLeftovers: boolean;

  constructor(run: Run, options: DriverOptions) {
    this.#run = run;
    this.#options = options;
    this.#far = run.state.spec.settings.launcher && new FarSide(run, options.heartbeatMs);
    this.#mayHaveLeftovers = run.state.worker !== undefined && !isFinished(run.state.phase) && !run.wasAtRest;
    run.on("changed", () => this.#schedule());
    run.on("closing", (waitFor) => waitFor(this.suspend().then(() => this.#releaseSlot())));
    run.on("writeFailed", () => {
      this.#link?.abandon();
      this.#wakeIn(WRITE_RETRY_MS);
    });
    this.#schedule();
  }

  /** Stops the worker as a crash would, and launches no other. Resolves once it is gone. */
  async suspend(): Promise<void> {
    this.#suspended = true;
    this.#options.keepAwake.set(this, false);
    clearTimeout(this.#timer);
    await this.#run.exclusively(() => this.#link?.stop());
    await this.#link?.ended;
    await this.#run.exclusively(() => this.#clearLeftovers());
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    this.#inTurn((append) => {
      this.#scheduled = false;
      return this.#suspended ? undefined : this.#reconcile(append);
    });
  }

  #inTurn(work: (append: Append) => Promise<void> | undefined): void {
    this.#run.exclusively(work).catch((error: unknown) => {
      if (codeOf(error) !== "journal_unavailable") this.#options.log(`Run ${this.#run.id}: ${messageOf(error)}`);
      this.#wakeIn(WRITE_RETRY_MS);
    });
  }

  #wakeIn(ms: number): void {
    clearTimeout(this.#timer);
    if (this.#suspended || ms === Number.POSITIVE_INFINITY) return;
    this.#timer = setTimeout(() => this.#schedule(), Math.min(ms, LONGEST_TIMER_MS));
  }

  async #reconcile(append: Append): Promise<void> {
    const { state, writeFault } = this.#run;
    if (!this.#link) await this.#clearLeftovers();
    if (writeFault) this.#run.checkRoom();
    if (this.#run.writeFault && !isFinished(state.phase)) {
      if (!state.cancelRequested || this.#link) return this.#wakeIn(WRITE_RETRY_MS);
      await append(dueEvents(state, false));
    }
    if (!isFinished(state.phase)) {
      if (this.#isFirstTurn) await append(pauseIfStale(state));
      if (writeFault)
        await append([notice("error", "journal_unavailable", `${writeFault} The journal takes writes again.`)]);
      // Only a worker can commit what a stage had done, so one is launched to carry out the cancel, once.
      if (state.cancelRequested && !this.#link && !this.#far && !this.#hasTriedCancel && state.activeStages.size > 0)
        await this.#launch(append);
      if (state.cancelRequested && this.#far && !this.#run.worker) await append(this.#far.warningsOfLeftovers());
      this.#hasTriedCancel = state.cancelRequested && !this.#isParking;
      if (!isFinished(state.phase)) await append(dueEvents(state, this.#run.worker !== undefined));
      await this.#admit(append);
    }
    this.#isFirstTurn = false;
    this.#options.keepAwake.set(this, this.#link !== undefined && hasWork(state));
    if (isFinished(state.phase)) return this.#retire();
    if (state.cancelRequested) this.#link?.killAfterGrace();

    let wakeAt = nextDeadline(state);
    if (hasWork(state)) {
      this.#idleSince = undefined;
      // A run that had started goes on at once, even over the limit, and takes the next slot that comes free.
      const isNew = state.phase.kind === "queued";
      const priority = isNew ? -Date.parse(state.createdAt) : 0;
      this.#slot ??= this.#options.slots.of(state.spec.settings.launcher).request(priority, () => this.#schedule());
      const waitMs = this.#far?.waitMs ?? 0;
      if (waitMs > 0) wakeAt = Math.min(wakeAt, Date.now() + waitMs);
      else if (!this.#link && (this.#slot.granted || !isNew)) await this.#launch(append);
    } else {
      this.#releaseSlot();
      this.#idleSince ??= Date.now();
      const parkAt = this.#idleSince + this.#options.parkAfterMs;
      // Sub-agents do not outlive their worker, and a pause must not cost their work.
      const mayPark = [...state.activeStages].every(({ subAgents }) => subAgents.size === 0);
      if (this.#link && parkAt > Date.now()) wakeAt = Math.min(wakeAt, parkAt);
      else if (this.#link && mayPark && !this.#isParking && !state.cancelRequested) await this.#park(append);
    }
    this.#wakeIn(wakeAt - Date.now());
    const isIdle = !this.#link && !hasWork(state) && wakeAt === Number.POSITIVE_INFINITY;
    if (isIdle && dueEvents(state, false).length === 0) this.#run.emit("dormant");
  }

  async #park(append: Append): Promise<void> {
    const lingering = [...this.#run.state.activeStages].filter(
      ({ processes }) => !this.#far && processes.some(groupIsRunning),
    );
    const message = `The run is parked, which ends the background processes of ${lingering.map(({ id }) => id).join(", ")}.`;
    if (lingering.length > 0) await append([notice("warn", "background_processes_ended", message)]);
    this.#isParking = true;
    this.#link?.stop();
  }

  #retire(): void {
    this.#hasTriedCancel = false;
    this.#idleSince = undefined;
    clearTimeout(this.#timer);
    this.#releaseSlot();
    this.#link?.stop();
    rmSync(this.#run.files.env, { force: true });
  }

  #releaseSlot(): void {
    this.#slot?.release();
    this.#slot = undefined;
  }

  async #clearLeftovers(): Promise<void> {
    if (this.#mayHaveLeftovers) await killLeftovers(this.#run.id, this.#run.state);
    this.#mayHaveLeftovers = false;
  }

  async #launch(append: Append): Promise<void> {
    const run = this.#run;
    const { state, files } = run;
    const { launcher, heartbeatMs } = this.#options;
    let worker: ReturnType<Launcher>;
    try {
      const env = readEnvironment(files);
      worker = this.#far ? this.#far.launch(env) : launcher(files.workerLog);
    } catch (error) {
      return append(launchFailure(state, error));
    }
    const link = new WorkerLink(run, worker, this.#far && heartbeatMs);
    this.#link = link;
    void link.ended.then((end) => this.#inTurn((append) => this.#afterExit(append, end)));
    // The worker does nothing until it has the replay, and by then its pid is on disk.
    const starting = state.phase.kind === "queued" ? [{ event: "run.starting", properties: {} } as const] : [];
    await append([...starting, { event: "worker.started", properties: { ...worker.process } }]);
    if (!this.#far) await this.#handOver(link, append);
  }

  async #handOver(link: WorkerLink, append: Append): Promise<void> {
    const run = this.#run;
    try {
      link.begin(readEnvironment(run.files));
    } catch (error) {
      link.abandon();
      return append(launchFailure(run.state, error));
    }
    run.worker = link;
    if (!this.#far) this.#options.crowding.join(link);
  }

  /** Until a worker behind a launcher answers, the run has none: it takes steers, and the supervisor decides withdrawals. */
  async #admit(append: Append): Promise<void> {
    const link = this.#link;
    const greeting = link?.contact?.greeting;
    if (!this.#far || !link || !greeting || this.#run.worker || link.isStopping || !hasWork(this.#run.state)) return;
    await append(this.#far.admit(greeting));
    if (!isFinished(this.#run.state.phase)) await this.#handOver(link, append);
  }

  async #afterExit(append: Append, end: WorkerEnd): Promise<void> {
    const run = this.#run;
    const { state } = run;
    const { events, crash } = this.#far?.afterExit(run.worker !== undefined, end) ?? { events: [], crash: end.crash };
    this.#link = run.worker = undefined;
    this.#isParking = false;
    this.#mayHaveLeftovers = !end.clean;
    await this.#clearLeftovers();
    run.emit("changed");
    await append(events);
    if (crash === undefined || state.cancelRequested || isFinished(state.phase) || this.#suspended) return;

    const what = `The worker ${crash}`;
    // A run that only waits has lost nothing, and is now simply parked.
    if (!hasWork(state)) return append([notice("warn", "idle_worker_lost", `${what}.`)]);
    const crashed = notice("error", WORKER_CRASHED, `${what}.`);
    if (state.crashesWithoutProgress + 1 < MAX_CRASHES_WITHOUT_PROGRESS) return append([crashed]);
    const error = `${what}, and has now died ${MAX_CRASHES_WITHOUT_PROGRESS} times without progress. See ${run.files.workerLog}`;
    await append([crashed, ...failure(state, state.startedAt === undefined ? "launch_failed" : "terminated", error)]);
  }
}

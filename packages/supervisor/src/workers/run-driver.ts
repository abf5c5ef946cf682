import { existsSync } from "node:fs";
import type { EventDraft, JournalEvent, RunState } from "@fabro/protocol";
import { hasOwnDisk, hasWork, isFinished, messageOf, notice, WORKER_CRASHED } from "@fabro/protocol";
import { ContainerInventory } from "@fabro/sandbox";
import { groupIsRunning, killLeftovers } from "@fabro/system";
import type { StartOwn } from "../own-processes.ts";
import { environmentToSend, noticeOfUnsent } from "../remote/environment.ts";
import { Machine, type MachineOptions } from "../remote/machine.ts";
import { pauseIfStale } from "../runs/due-events.ts";
import { failure } from "../runs/endings.ts";
import type { Append, Run } from "../runs/run.ts";
import { readEnvironment, storedEnvironment } from "../storage/run-files.ts";
import { forgetEnvironment } from "../storage/secret-hashes.ts";
import type { KeepAwake } from "./keep-awake.ts";
import { type Action, type DriverFacts, nextAction, type WorkerStatus } from "./next-action.ts";
import { RemoteWorker } from "./remote-worker.ts";
import { runAsOwner } from "./run-owner.ts";
import type { Slot, Slots } from "./slots.ts";
import type { SpawnWorker } from "./spawn-worker.ts";
import type { StreamPacer } from "./stream-pacer.ts";
import { ToolServers } from "./tool-servers.ts";
import { WorkerDriver } from "./worker-driver.ts";
import { MAX_CRASHES, type WorkerEnd, type WorkerLink } from "./worker-link.ts";

const launchFailure = (state: RunState, error: unknown): EventDraft[] =>
  failure(state, "launch_failed", `The worker could not be launched: ${messageOf(error)}.`);

export interface DriverOptions extends MachineOptions {
  spawnWorker: SpawnWorker;
  startOwn: StartOwn;
  slots: Slots;
  keepAwake: KeepAwake;
  pacer: StreamPacer;
  parkAfterMs: number;
  heartbeatMs: number;
  log(message: string): void;
}

/**
 * Keeps one run's worker, slot and timers in line with its journal, by carrying out what `nextAction` decides.
 * A supervisor that has just started does the same as one that was there all along.
 */
export class RunDriver {
  readonly #run: Run;
  readonly #options: DriverOptions;
  readonly #driver: WorkerDriver<EventDraft, JournalEvent>;
  readonly #remote: RemoteWorker | undefined;
  /** Set if the worker has a disk of its own. */
  readonly #machine: Machine | undefined;
  /** Until the events that are due after a restart have been written. */
  #isStarting = true;
  /** The worker's status while there is no worker. */
  #absence: Extract<WorkerStatus, "none" | "lost" | "failed_to_cancel">;
  #slot: Slot | undefined;
  #idleSince: number | undefined;

  constructor(run: Run, options: DriverOptions) {
    const { state } = run;
    this.#run = run;
    this.#options = options;
    this.#remote = state.spec.settings.launcher && new RemoteWorker(run, options.heartbeatMs);
    this.#machine = hasOwnDisk(state.spec.settings) ? new Machine(run, options) : undefined;
    this.#absence = state.worker !== undefined && !isFinished(state.phase) && !run.wasIdleWhenOpened ? "lost" : "none";
    this.#driver = new WorkerDriver(run, {
      reconcile: (append) => this.#reconcile(append),
      afterExit: (append, end) => this.#afterExit(append, end),
      log: (message) => options.log(`Run ${run.id}: ${message}`),
    });
    run.on("closing", (waitFor) => waitFor(this.suspend().then(() => this.#releaseSlot())));
    this.#driver.schedule();
  }

  /** Stops the worker as a crash would, and launches no other. Resolves once it and its processes are gone. */
  async suspend(): Promise<void> {
    this.#options.keepAwake.set(this, false);
    await this.#driver.suspend();
    await this.#run.exclusively(() => this.#killLeftovers());
  }

  get #link(): WorkerLink | undefined {
    return this.#driver.link;
  }

  async #reconcile(append: Append): Promise<void> {
    await this.#killLeftovers();
    await this.#recover(append);
    while (!this.#driver.isSuspended) {
      const action = nextAction(this.#facts());
      await this.#take(action, append);
      if (action.kind === "wait" || action.kind === "retire") return;
    }
  }

  /** Journals the events due after a supervisor restart, or after a full disk has room again. */
  async #recover(append: Append): Promise<void> {
    const run = this.#run;
    const { state, writeFault } = run;
    if (writeFault) run.checkRoom();
    if (!run.writeFault && !isFinished(state.phase)) {
      if (this.#isStarting) await append(pauseIfStale(state));
      if (writeFault)
        await append([notice("error", "journal_unavailable", `${writeFault} The journal is writable again.`)]);
    }
    if (!run.writeFault) this.#isStarting = false;
  }

  #facts(): DriverFacts {
    const { state, worker, writeFault } = this.#run;
    const now = Date.now();
    this.#idleSince = hasWork(state) ? undefined : (this.#idleSince ?? now);
    return {
      state,
      worker: this.#link?.status ?? this.#absence,
      workerHasRun: worker !== undefined,
      slot: this.#slot?.status ?? "none",
      isJournalFull: writeFault !== undefined,
      remoteLaunchAt: this.#remote && now + this.#remote.waitMs,
      parkAt: (this.#idleSince ?? now) + this.#options.parkAfterMs,
      now,
    };
  }

  async #take(action: Action, append: Append): Promise<unknown> {
    const { state } = this.#run;
    switch (action.kind) {
      case "append":
        return append([...(this.#remote?.warningsOfLeftovers() ?? []), ...action.events]);
      case "kill_leftovers":
        return this.#killLeftovers();
      case "request_slot": {
        const priority = state.phase.kind === "queued" ? -Date.parse(state.createdAt) : 0;
        this.#slot = this.#options.slots
          .of(state.spec.settings.launcher)
          .atDepth(state.spec.parent?.depth)
          .request(priority, () => this.#driver.schedule());
        return;
      }
      case "release_slot":
        return this.#releaseSlot();
      case "launch":
        return this.#launch(append);
      case "admit":
        return this.#admit(append);
      case "park":
        return this.#park(append);
      case "retire":
        await this.#removeContainers();
        await this.#releaseMachine();
        return this.#retire();
      case "wait":
        return this.#waitUntil(action.until);
    }
  }

  #waitUntil(time: number): void {
    const { state } = this.#run;
    this.#options.keepAwake.set(this, this.#link !== undefined && hasWork(state));
    if (state.cancelRequested) this.#link?.killUnlessCancelEnds();
    this.#driver.wakeIn(time - Date.now());
    if (!this.#link && !hasWork(state)) this.#machine?.rest();
    if (!this.#link && !hasWork(state) && time === Number.POSITIVE_INFINITY) this.#run.emit("dormant");
  }

  async #park(append: Append): Promise<void> {
    const lingering = [...this.#run.state.activeStages].filter(
      ({ processes }) => !this.#remote && processes.some(groupIsRunning),
    );
    const message = `The run is idle, so fabro is stopping its worker and the background processes of ${lingering.map(({ id }) => id).join(", ")}.`;
    if (lingering.length > 0) await append([notice("warn", "background_processes_ended", message)]);
    this.#link?.stop();
  }

  /** A worker that ends its run does this itself. `prune` takes what is left after a failure here. */
  async #removeContainers(): Promise<void> {
    const { id, state, files } = this.#run;
    const { sandbox, launcher } = state.spec.settings;
    if (!sandbox?.container || sandbox.container.preserve || launcher || this.#link || !existsSync(files.env)) return;
    try {
      await ContainerInventory.ofRun(state.spec, files.directory, readEnvironment(files))?.removeAll();
    } catch (error) {
      this.#options.log(`Run ${id}: ${messageOf(error)}`);
    }
  }

  async #releaseMachine(): Promise<void> {
    const env = this.#machine && storedEnvironment(this.#run.files);
    if (env)
      await this.#machine
        ?.release(env)
        .catch((error: unknown) => this.#options.log(`Run ${this.#run.id}: ${messageOf(error)}`));
  }

  #retire(): void {
    if (this.#absence === "failed_to_cancel") this.#absence = "none";
    this.#idleSince = undefined;
    this.#options.keepAwake.set(this, false);
    this.#driver.wakeIn(Number.POSITIVE_INFINITY);
    this.#releaseSlot();
    this.#link?.stop();
    forgetEnvironment(this.#run.files, this.#run.state.steps.snapshots.size + this.#run.state.steps.changes.length > 0);
  }

  #releaseSlot(): void {
    this.#slot?.release();
    this.#slot = undefined;
  }

  async #killLeftovers(): Promise<void> {
    if (this.#absence !== "lost") return;
    await killLeftovers(this.#run.id, this.#run.state);
    this.#absence = "none";
  }

  async #launch(append: Append): Promise<unknown> {
    const run = this.#run;
    const { state, files } = run;
    const { spawnWorker, heartbeatMs } = this.#options;
    let worker: ReturnType<SpawnWorker>;
    const owner = runAsOwner(run);
    owner.linkTools = (send) => new ToolServers(run, this.#options.startOwn, send);
    try {
      const env = readEnvironment(files);
      owner.linkMirror = this.#machine?.mirrorLinkFor(env);
      worker = (this.#machine ?? this.#remote)?.launch(env) ?? spawnWorker(files.workerLog);
    } catch (error) {
      return append(launchFailure(state, error));
    }
    const link = this.#driver.connect(owner, worker, this.#remote && heartbeatMs);
    if (!this.#remote) this.#options.pacer.add(link);
    // The worker does nothing until it has the replay, and by then its pid is on disk.
    const starting = state.phase.kind === "queued" ? [{ event: "run.starting", properties: {} } as const] : [];
    await append([...starting, { event: "worker.started", properties: { ...worker.process } }]);
    return this.#remote ? undefined : this.#handOver(link, append);
  }

  /** Must run inside `exclusively`, so that each event is either replayed or forwarded, never both or neither. */
  async #handOver(link: WorkerLink, append: Append): Promise<void> {
    const run = this.#run;
    try {
      const env = readEnvironment(run.files);
      link.begin({ env: this.#machine ? environmentToSend(run.state.spec, env) : env, journal: run.journal });
    } catch (error) {
      link.abandon();
      return void (await append(launchFailure(run.state, error)));
    }
    run.worker = link;
  }

  /** Until a remote worker answers, the run counts as having none, so the supervisor decides withdrawals. */
  async #admit(append: Append): Promise<void> {
    const link = this.#link;
    if (!this.#remote || !link?.heartbeat?.hello) throw new Error("There is no worker to admit.");
    await append(this.#remote.admit(link.heartbeat.hello));
    const { spec, startedAt } = this.#run.state;
    if (this.#machine && startedAt === undefined)
      await append(noticeOfUnsent(spec, storedEnvironment(this.#run.files)));
    if (!isFinished(this.#run.state.phase)) await this.#handOver(link, append);
  }

  async #afterExit(append: Append, end: WorkerEnd): Promise<void> {
    const run = this.#run;
    const { state } = run;
    const { events, crash } = this.#remote?.afterExit(run.worker !== undefined, end) ?? {
      events: [],
      crash: end.crash,
    };
    run.worker = undefined;
    this.#absence = end.clean ? "none" : "lost";
    await this.#killLeftovers();
    if (end.crash !== undefined && state.cancelRequested) this.#absence = "failed_to_cancel";
    run.emit("changed");
    await append(events);
    if (crash === undefined || state.cancelRequested || isFinished(state.phase) || this.#driver.isSuspended) return;
    await append(afterCrash(state, `The worker ${crash}`, run.files.workerLog, this.#remote?.waitMs));
  }
}

function afterCrash(state: RunState, what: string, logPath: string, waitMs = 0): EventDraft[] {
  // A worker that dies while its run is blocked or paused had no work in flight, so this does not count as a crash.
  const next =
    waitMs > 0 && state.startedAt !== undefined
      ? ` The next worker starts in ${Math.round(waitMs / 1000)} s, when this one is sure to have stopped.`
      : "";
  if (!hasWork(state)) return [notice("warn", "idle_worker_lost", `${what}.${next}`)];
  if (state.crashesWithoutProgress + 1 < MAX_CRASHES) return [notice("error", WORKER_CRASHED, `${what}.${next}`)];
  const crashed = notice("error", WORKER_CRASHED, `${what}.`);
  const error = `${what}, and has now died ${MAX_CRASHES} times without progress. See ${logPath}`;
  return [crashed, ...failure(state, state.startedAt === undefined ? "launch_failed" : "terminated", error)];
}

import { setTimeout as delay } from "node:timers/promises";
import type { Writing } from "@fabro/agent";
import { fileChanges, pathsChanged, Snapshotter, type StepSnapshot, type Workspace } from "@fabro/git";
import type { Reporter, RunState, StepChange, TreeSnapshots } from "@fabro/protocol";
import { MAX_FILES_LISTED, messageOf } from "@fabro/protocol";
import PQueue from "p-queue";
import { RunFailure } from "../results.ts";
import type { RemoteDisk } from "../workspace/remote-disk.ts";
import { changesByWriter, type Writer } from "./attribution.ts";

/** Starting git blocks the worker for several milliseconds, which would delay the request, and any steer in it. */
const REQUEST_HEAD_START_MS = 20;

/**
 * Journals a snapshot of one working tree whenever a step starts or stops writing, so that each change is either a
 * known step's or nobody's. A step waits for the snapshot before it, and nothing waits for the one after it.
 */
export class StepRecorder {
  readonly snapshots: Snapshotter;
  readonly #name: string;
  readonly #state: RunState;
  readonly #reporter: Reporter;
  readonly #remote: RemoteDisk | undefined;
  readonly #jobs = new PQueue({ concurrency: 1 });
  readonly #writers = new Set<Writer>();
  /** Those that have been writing at any time since the last snapshot was asked for. */
  #recent: Writer[];
  #last: string | undefined;
  #headStart: AbortController | undefined;

  /** `name` is the directory name of an isolated branch, or "". */
  constructor(workspace: Workspace, name: string, state: RunState, reporter: Reporter, remote?: RemoteDisk) {
    this.#remote = remote;
    this.#name = name;
    this.#state = state;
    this.#reporter = reporter;
    const { newest, openSteps = [] } = this.#journaled ?? {};
    this.snapshots = new Snapshotter(workspace, newest);
    // What a snapshot leaves out would never reach the user's machine.
    if (remote) this.snapshots.maxFileBytes = Number.POSITIVE_INFINITY;
    // Notifications do not cover edits from another machine.
    if (state.spec.settings.launcher) this.snapshots.touched.close();
    this.#last = newest;
    // These were writing when the last worker ended.
    this.#recent = openSteps.map((step) => ({ stageId: state.steps.all.get(step)?.stageId ?? "", step }));
  }

  get isBusy(): boolean {
    return this.#jobs.size + this.#jobs.pending > 0;
  }

  settled(): Promise<void> {
    this.#headStart?.abort();
    return this.#jobs.onIdle();
  }

  /** With `hasBegun` it is too late for a snapshot before the writes, so they count from the last one. */
  beginWriting(writer: Writer, hasBegun = false): Writing {
    const isOfSameStep = ({ stageId, step }: Writer): boolean => stageId === writer.stageId && step === writer.step;
    const isJoining = [...this.#writers].some(isOfSameStep) || (hasBegun && this.#recent.length > 0);
    this.#writers.add(writer);
    if (isJoining) this.#recent.push(writer);
    const ready = isJoining ? this.exclusively(async () => {}) : this.#record({ skipsScan: hasBegun });
    const end: Writing["end"] = async ({ isBeforeRequest } = {}) => {
      if (this.#writers.delete(writer) && ![...this.#writers].some(isOfSameStep))
        void this.#record({ delayMs: isBeforeRequest ? REQUEST_HEAD_START_MS : 0 });
      await this.snapshots.touched.now();
    };
    return { ready, end };
  }

  /** The files as they are now. Undefined if the snapshot failed, which is journaled. Anything that waits ends the delay. */
  snapshot(delayMs = 0): Promise<StepSnapshot | undefined> {
    return this.#record({ isExact: true, delayMs });
  }

  /** Stores the files as they are now with the supervisor, and journals nothing. Rejects with a RunFailure. */
  save({ commits, ignored }: { commits?: readonly string[]; ignored?: "results" | "all" } = {}): Promise<void> {
    return this.exclusively(async () => {
      // The first tells which ignored files the snapshots hold already.
      if (ignored)
        await this.snapshots.take().then(() => this.#remote?.trackIgnored(this.snapshots, ignored === "all"));
      await this.#remote?.save(this.#name, (await this.snapshots.take()).id, commits);
    }).catch((error: unknown) => {
      this.#remote?.checkFilesAreThere();
      this.#remote?.failure.throwIfAborted();
      throw new RunFailure(`The run's files could not be saved: ${messageOf(error)}`);
    });
  }

  /** No step starts writing while `work` runs. */
  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#headStart?.abort();
    return this.#jobs.add(work);
  }

  async close(): Promise<void> {
    await this.settled();
    this.snapshots.touched.close();
  }

  get #journaled(): TreeSnapshots | undefined {
    return this.#state.steps.snapshots.get(this.#name);
  }

  /** Never rejects: a run goes on without snapshots, and only its undo is lost. */
  #record({ skipsScan = false, isExact = false, delayMs = 0 } = {}): Promise<StepSnapshot | undefined> {
    const newestStepOf = (stageId: string): number | undefined => this.#state.stages.get(stageId)?.steps.at(-1)?.number;
    const writers = this.#recent.map((writer) => ({ ...writer, step: writer.step ?? newestStepOf(writer.stageId) }));
    this.#recent = [...this.#writers];
    const open = stepsOf(this.#recent);
    const asOf = writers.length > 0 && !isExact ? this.snapshots.touched.now() : undefined;
    const headStart = delayMs > 0 ? new AbortController() : undefined;
    const recording = this.exclusively(async () => {
      // It is cut short as soon as anything waits for this snapshot.
      if (headStart) await delay(delayMs, undefined, { signal: headStart.signal }).catch(() => {});
      try {
        const snapshot =
          skipsScan && this.#last
            ? await this.snapshots.read(this.#last)
            : await this.snapshots.take({ asOf: await asOf, ifTouched: writers.length === 0 });
        if (!this.#remote?.hasSaved(this.#name, snapshot.id)) await this.#remote?.save(this.#name, snapshot.id);
        await this.#journal(snapshot, writers, open);
        return snapshot;
      } catch (error) {
        this.#remote?.checkFilesAreThere();
        // The worker stops, and its steps stay open, so that the next one knows them to be lost.
        if (this.#remote?.failure.aborted) return undefined;
        const steps = [...new Set([...stepsOf(writers), ...open])];
        const properties = { working_tree: this.#name || undefined, steps, error: messageOf(error) };
        this.#last = undefined;
        this.#reporter.emit({ event: "snapshot.failed", properties });
        return undefined;
      }
    });
    this.#headStart = headStart;
    return recording;
  }

  async #journal(snapshot: StepSnapshot, writers: readonly Writer[], open: number[]): Promise<void> {
    const [changes, files_changed] = await Promise.all([
      this.#changesUpTo(snapshot, writers),
      this.#countFiles(snapshot),
    ]);
    this.#last = snapshot.id;
    const { newest, openSteps = [] } = this.#journaled ?? {};
    if (changes.length === 0 && newest === snapshot.id && openSteps.join() === open.join()) return;
    const properties = { snapshot: snapshot.id, changes: unlessEmpty(changes), open_steps: unlessEmpty(open) };
    this.#reporter.emit({
      event: "snapshot.taken",
      properties: { working_tree: this.#name || undefined, ...properties, files_changed },
    });
  }

  async #changesUpTo(after: StepSnapshot, writers: readonly Writer[]): Promise<StepChange[]> {
    const ignored = this.snapshots.ignored.takeChanged().slice(0, MAX_FILES_LISTED);
    if (writers.length === 0 || this.#last === undefined) return [];
    if (this.#last === after.id && ignored.length === 0) return [];
    const before = await this.snapshots.read(this.#last);
    const files = [...(await fileChanges(this.snapshots.git, before, after)).keys()].sort();
    return changesByWriter(writers, files).map((change) => ({
      ...change,
      ignored: unlessEmpty(ignored),
      before: before.id,
      after: after.id,
    }));
  }

  /** The files of the last checkpoint's work, and those that have changed since. */
  async #countFiles({ id, tree }: StepSnapshot): Promise<number | undefined> {
    const { first, newest } = this.#journaled ?? {};
    if (this.#name !== "" || first === undefined || newest === id) return undefined;
    const { filesChanged, spec } = this.#state;
    const since = await pathsChanged(this.snapshots.workspace, first, tree, spec.settings.exclude_globs).catch(
      () => [],
    );
    return new Set([...filesChanged, ...since]).size;
  }
}

function unlessEmpty<Item>(items: Item[]): Item[] | undefined {
  return items.length > 0 ? items : undefined;
}

function stepsOf(writers: readonly Writer[]): number[] {
  return [...new Set(writers.flatMap(({ step }) => step ?? []))];
}

import { existsSync, readdirSync, statSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { pinBase } from "@fabro/git";
import type {
  Actor,
  Environment,
  EventDraft,
  JournalEvent,
  LoadedImage,
  NotificationTarget,
  RunSpec,
  RunState,
  RunSummary,
} from "@fabro/protocol";
import { applyEvent, FabroError, initialRunState, isFinished, messageOf, stamp, ULID_PATTERN } from "@fabro/protocol";
import { JOURNAL_FORMAT, parseJournalLine } from "@fabro/protocol/events";
import { type Home, killLeftovers, removeTree, syncDirectory, writeDurably } from "@fabro/system";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import type { Jobs } from "../jobs/jobs.ts";
import type { Signals } from "../storage/event-log.ts";
import { inheritImages, saveImages } from "../storage/images.ts";
import { Journal } from "../storage/journal.ts";
import { writeNewJournal } from "../storage/new-journal.ts";
import { journalPath, type RunFiles, runFiles } from "../storage/run-files.ts";
import type { SecretHash } from "../storage/secret-hashes.ts";
import { SummaryIndex } from "../storage/summary-index.ts";
import { damagedSummary } from "./damaged-summary.ts";
import { Run } from "./run.ts";

const UNFINISHED_CREATION = ".new-";

export interface NewRun {
  runId: string;
  spec: RunSpec;
  /** Omitted for a fork, which gets its environment when it is started. */
  env?: Environment;
  targets?: NotificationTarget[];
  secrets?: Environment;
  secretHashes?: SecretHash[];
  /** New images that its spec or its events name. */
  images?: readonly LoadedImage[];
  actor: Actor;
  /** Written with the run's first event, all or nothing. */
  following: Iterable<EventDraft> | AsyncIterable<EventDraft>;
}

/** Every run in a home. Finished runs, and runs dormant since start-up, are kept only as summaries until used. */
export class RunStore extends EventEmitter<
  /** A listener of `creating` may throw, to refuse the run. */
  { creating: [NewRun]; opened: [Run]; changed: [runId: string]; deleted: [runId: string] } & Pick<
    Signals<JournalEvent>,
    "events" | "live"
  >
> {
  readonly jobs: Jobs;
  readonly #home: Home;
  readonly #index: SummaryIndex;
  readonly #unfinished = new Map<string, Run>();
  readonly #idleSummaries = new Map<string, RunSummary>();
  /** Two Run objects for one run would be two writers, so an object that is still referenced is reused. */
  readonly #inUse = new Map<string, WeakRef<Run>>();
  readonly #collected = new FinalizationRegistry<string>(
    (id) => this.#inUse.get(id)?.deref() ?? this.#inUse.delete(id),
  );
  readonly #opening = new Map<string, Promise<Run>>();

  constructor(home: Home, jobs: Jobs) {
    super();
    this.jobs = jobs;
    this.#home = home;
    this.#index = new SummaryIndex(home.index);
  }

  /** Reads every journal that the index does not cover. A damaged one affects only its own run. */
  async load(): Promise<void> {
    const names = readdirSync(this.#home.runs).sort();
    const ids = names.filter((name) => ULID_PATTERN.test(name));
    this.#index.keepOnly(new Set(ids));
    const reading = new PQueue({ concurrency: 8 });
    for (const id of ids) {
      const summary = this.#index.lookUp(id, journalPath(this.#home.runs, id));
      if (summary) this.#idleSummaries.set(id, summary);
      else reading.add(() => this.#open(id, () => this.#read(id))).catch(() => {});
    }
    for (const name of names.filter((name) => name.startsWith(UNFINISHED_CREATION))) {
      // A leftover directory that cannot be removed is harmless.
      await removeTree(runFiles(this.#home.runs, name).directory).catch(() => {});
    }
    await reading.onIdle();
  }

  /** Throws `run_not_found` or `journal_damaged`. */
  async get(runId: string): Promise<Run> {
    const id = runId.toUpperCase();
    const opening = this.#opening.get(id);
    if (opening) return opening;
    const known = this.#unfinished.get(id) ?? this.#inUse.get(id)?.deref();
    if (known) return known.journal.wasEdited() ? this.#open(id, () => this.#readAgain(known)) : known;
    if (!this.#idleSummaries.has(id)) throw notFound(runId);
    return this.#open(id, () => this.#read(id));
  }

  /** For reading only. A journal that is unchanged since it was indexed is not validated again. */
  async journalOf(runId: string): Promise<Journal> {
    const id = runId.toUpperCase();
    const path = journalPath(this.#home.runs, id);
    const isIdle = this.#idleSummaries.has(id) && !this.#opening.has(id) && !this.#inUse.get(id)?.deref();
    return isIdle && this.#index.lookUp(id, path)
      ? new Journal(path, statSync(path).size)
      : (await this.get(runId)).journal;
  }

  /** Reads each journal that has changed since it was last read, so that the summaries show any damage. */
  async verify(): Promise<void> {
    for (const id of [...this.#unfinished.keys(), ...this.#idleSummaries.keys()])
      if (!this.#index.lookUp(id, journalPath(this.#home.runs, id))) await this.get(id).catch(() => {});
  }

  /** Also for a run whose journal is damaged. */
  summary(runId: string): RunSummary {
    const summary = this.findSummary(runId.toUpperCase());
    if (!summary) throw notFound(runId);
    return summary;
  }

  findSummary(id: string): RunSummary | undefined {
    return this.#unfinished.get(id)?.summary() ?? this.#idleSummaries.get(id);
  }

  /** Newest first. */
  summaries(): RunSummary[] {
    const all = [...this.#idleSummaries.values(), ...[...this.#unfinished.values()].map((run) => run.summary())];
    return all.sort((a, b) =>
      (a.created_at === b.created_at ? a.run_id < b.run_id : a.created_at < b.created_at) ? 1 : -1,
    );
  }

  filesOf(id: string): RunFiles {
    return runFiles(this.#home.runs, id);
  }

  has(id: string): boolean {
    return this.#unfinished.has(id) || this.#idleSummaries.has(id) || this.#opening.has(id);
  }

  /** The runs that have a question open, oldest first. */
  async asking(): Promise<Run[]> {
    const ids = this.summaries().flatMap(({ run_id, open_questions, status }) =>
      open_questions.length > 0 && !isFinished(status) ? run_id : [],
    );
    const reading = new PQueue({ concurrency: 8 });
    return (await Promise.all(ids.reverse().map((id) => reading.add(() => this.get(id).catch(() => []))))).flat();
  }

  /** Excludes dormant runs that have not been opened since start-up. */
  unfinished(): Run[] {
    return [...this.#unfinished.values()];
  }

  /** The run must have no worker. The directory is renamed first, so the next start finishes a partial delete. */
  async delete(id: string): Promise<void> {
    const trash = runFiles(this.#home.runs, UNFINISHED_CREATION + id).directory;
    await rename(runFiles(this.#home.runs, id).directory, trash);
    this.#inUse.get(id)?.deref()?.removeAllListeners("changed");
    for (const known of [this.#inUse, this.#unfinished, this.#idleSummaries]) known.delete(id);
    this.emit("changed", id);
    this.emit("deleted", id);
    await removeTree(trash);
  }

  /** Resolves once no run is being read or created. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#opening.values());
  }

  /** Idempotent: a known id returns the existing run, so a client can safely retry. */
  async create(run: NewRun): Promise<Run> {
    const id = run.runId;
    if (this.has(id)) return this.get(id);
    this.emit("creating", run);
    return this.#open(id, () => this.#write(run));
  }

  #open(id: string, produce: () => Promise<Run>): Promise<Run> {
    const opening = produce()
      .then((run) => {
        this.#inUse.set(id, new WeakRef(run));
        this.#collected.register(run, id);
        run.on("changed", () => this.#track(run));
        for (const signal of ["writeFailed", "writable"] as const) run.on(signal, () => this.emit("changed", id));
        run.on("events", (events, lines) => this.emit("events", events, lines));
        run.on("live", (event) => this.emit("live", event));
        run.on("dormant", () => this.#addToIndex(run));
        this.emit("opened", run);
        this.#track(run);
        return run;
      })
      .finally(() => this.#opening.delete(id));
    this.#opening.set(id, opening);
    return opening;
  }

  #track(run: Run): void {
    if (isFinished(run.state.phase) && !run.worker) {
      this.#unfinished.delete(run.id);
      this.#idleSummaries.set(run.id, run.summary());
      this.#addToIndex(run);
    } else {
      this.#idleSummaries.delete(run.id);
      this.#unfinished.set(run.id, run);
    }
    this.emit("changed", run.id);
  }

  /** An indexed journal is trusted without being read, so one that was edited externally is not indexed. */
  #addToIndex(run: Run): void {
    if (!run.journal.wasEdited()) this.#index.record(run.summary(), run.journal.path);
  }

  async #readAgain(run: Run): Promise<Run> {
    await run.close();
    this.#idleSummaries.set(run.id, run.summary());
    for (const known of [this.#inUse, this.#unfinished]) known.delete(run.id);
    return this.#read(run.id);
  }

  async #read(id: string): Promise<Run> {
    const files = runFiles(this.#home.runs, id);
    let state: RunState | undefined;
    try {
      const journal = await Journal.open(files.journal, (line, seq) => {
        const event = parseJournalLine(line, seq);
        if (event.run_id !== id) throw new Error(`line ${event.seq} belongs to run ${event.run_id}`);
        if (state) applyEvent(state, event);
        else state = initialRunState(event);
      });
      return Object.assign(new Run(files, journal, state as RunState), {
        wasIdleWhenOpened: this.#index.lookUp(id, files.journal) !== undefined,
      });
    } catch (cause) {
      if (!existsSync(files.directory)) {
        this.#idleSummaries.delete(id);
        throw notFound(id);
      }
      await killLeftovers(id, state);
      const message = `The journal ${files.journal} cannot be used: ${messageOf(cause)}.`;
      this.#idleSummaries.set(id, damagedSummary(id, state, message));
      throw new FabroError("journal_damaged", message, { cause });
    } finally {
      this.emit("changed", id);
    }
  }

  /** The directory is renamed into place last, so that a crash leaves no partial run. */
  async #write({
    runId,
    spec,
    env,
    targets = [],
    secrets = {},
    secretHashes = [],
    images = [],
    actor,
    following,
  }: NewRun): Promise<Run> {
    const files = runFiles(this.#home.runs, runId);
    const draft = runFiles(this.#home.runs, UNFINISHED_CREATION + runId);
    const directory = join(this.#home.worktrees, runId, basename(spec.repository_root ?? "") || "repository");
    const workspace =
      spec.git && !spec.in_place ? (spec.workspace ?? { directory, branch: `fabro/run/${runId}` }) : undefined;
    const properties = { format_version: JOURNAL_FORMAT, run_dir: files.directory, ...spec, workspace };
    const created = { ...stamp(runId, { event: "run.created", actor, properties } as const), seq: 1 };
    let written: { state: RunState; size: number };
    try {
      await mkdir(draft.directory, { recursive: true, mode: 0o700 });
      [written] = await Promise.all([
        writeNewJournal(draft.journal, created, following),
        targets.length > 0 && writeDurably(draft.targets, JSON.stringify(targets)),
        Object.keys(secrets).length > 0 && writeDurably(draft.secrets, JSON.stringify(secrets)),
        secretHashes.length > 0 && writeDurably(draft.secretHashes, JSON.stringify(secretHashes)),
        env && writeDurably(draft.env, JSON.stringify(env)),
      ]);
      // After the journal, since a live source may have gained an image while its events were copied.
      if (spec.fork_source_ref)
        await inheritImages(runFiles(this.#home.runs, spec.fork_source_ref.source_run_id), draft);
      await saveImages(draft, images);
      await rename(draft.directory, files.directory);
      await Promise.all([syncDirectory(files.directory), syncDirectory(this.#home.runs)]);
    } catch (cause) {
      for (const { directory } of [draft, files]) await removeTree(directory).catch(() => {});
      throw new FabroError("journal_unavailable", `Cannot create the run in ${this.#home.runs}: ${messageOf(cause)}.`, {
        cause,
      });
    }
    // The run already exists, so a failure to pin its base is ignored here. Its first stage reports the problem.
    const source = this.findSummary(
      spec.fork_source_ref?.source_run_id ?? (spec.parent?.depth ? spec.parent.run_id : ""),
    );
    await pinBase({ ...spec, workspace }, env ?? process.env, source?.workspace ?? undefined).catch(() => {});
    const journal = new Journal(files.journal, written.size);
    if (this.listenerCount("events") > 0) await this.#announce(journal).catch(() => {});
    return new Run(files, journal, written.state);
  }

  async #announce(journal: Journal): Promise<void> {
    for await (const lines of journal.batchesFrom(1)) {
      const events = lines.map((line) => JSON.parse(line));
      this.emit("events", events, lines);
    }
  }
}

function notFound(runId: string): FabroError {
  return new FabroError("run_not_found", `There is no run ${runId.slice(0, 80)}. List runs with: fabro ps -a`);
}

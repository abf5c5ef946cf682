import { existsSync, readdirSync, statSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { pinBase } from "@fabro/git";
import type {
  Actor,
  Environment,
  EventDraft,
  JournalEvent,
  NotificationTarget,
  RunSpec,
  RunSummary,
} from "@fabro/protocol";
import {
  applyEvent,
  FabroError,
  initialRunState,
  isFinished,
  messageOf,
  type RunState,
  stamp,
  ULID_PATTERN,
} from "@fabro/protocol";
import { JOURNAL_FORMAT, parseJournalLine } from "@fabro/protocol/events";
import type { Home } from "@fabro/system";
import { killLeftovers, removeTree, syncDirectory, writeDurably } from "@fabro/system";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import type { Jobs } from "../jobs/jobs.ts";
import type { Signals } from "../storage/event-log.ts";
import { Journal } from "../storage/journal.ts";
import { writeNewJournal } from "../storage/new-journal.ts";
import { journalPath, runFiles } from "../storage/run-files.ts";
import { SummaryIndex } from "../storage/summary-index.ts";
import { damagedSummary } from "./damaged-summary.ts";
import { Run } from "./run.ts";

const UNFINISHED_CREATION = ".new-";

export interface NewRun {
  runId: string;
  spec: RunSpec;
  /** A fork gets its own when it is started. */
  env?: Environment;
  targets?: NotificationTarget[];
  secrets?: Environment;
  actor: Actor;
  /** Written with the run's first event, all or nothing. */
  following: Iterable<EventDraft> | AsyncIterable<EventDraft>;
}

/** Every run in a home. Of a finished run that nobody is using, only the summary is in memory, and so it is of a dormant one after a start. */
export class RunStore extends EventEmitter<
  { opened: [Run]; changed: [runId: string]; deleted: [runId: string] } & Pick<Signals<JournalEvent>, "events" | "live">
> {
  readonly jobs: Jobs;
  readonly #home: Home;
  readonly #index: SummaryIndex;
  readonly #unfinished = new Map<string, Run>();
  readonly #resting = new Map<string, RunSummary>();
  /** Two objects for one run would be two writers, so one that is still referenced is found again. */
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
      if (summary) this.#resting.set(id, summary);
      else reading.add(() => this.#open(id, () => this.#read(id))).catch(() => {});
    }
    for (const name of names.filter((name) => name.startsWith(UNFINISHED_CREATION))) {
      // What cannot be removed is in nobody's way.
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
    if (!this.#resting.has(id)) throw notFound(runId);
    return this.#open(id, () => this.#read(id));
  }

  /** To read from. One that is as the index saw it was checked then, and is not read again. */
  async journalOf(runId: string): Promise<Journal> {
    const id = runId.toUpperCase();
    const path = journalPath(this.#home.runs, id);
    const isAtRest = this.#resting.has(id) && !this.#opening.has(id) && !this.#inUse.get(id)?.deref();
    return isAtRest && this.#index.lookUp(id, path)
      ? new Journal(path, statSync(path).size)
      : (await this.get(runId)).journal;
  }

  /** Reads each journal that has changed since it was last read, so that the summaries show any damage. */
  async verify(): Promise<void> {
    for (const id of [...this.#unfinished.keys(), ...this.#resting.keys()])
      if (!this.#index.lookUp(id, journalPath(this.#home.runs, id))) await this.get(id).catch(() => {});
  }

  /** Also for a run whose journal is damaged. */
  summary(runId: string): RunSummary {
    const summary = this.findSummary(runId.toUpperCase());
    if (!summary) throw notFound(runId);
    return summary;
  }

  findSummary(id: string): RunSummary | undefined {
    return this.#unfinished.get(id)?.summary() ?? this.#resting.get(id);
  }

  /** Newest first. */
  summaries(): RunSummary[] {
    const all = [...this.#resting.values(), ...[...this.#unfinished.values()].map((run) => run.summary())];
    return all.sort((a, b) =>
      (a.created_at === b.created_at ? a.run_id < b.run_id : a.created_at < b.created_at) ? 1 : -1,
    );
  }

  has(id: string): boolean {
    return this.#unfinished.has(id) || this.#resting.has(id) || this.#opening.has(id);
  }

  /** The runs that have a question open, oldest first. */
  async asking(): Promise<Run[]> {
    const ids = this.summaries().flatMap(({ run_id, open_questions, status }) =>
      open_questions.length > 0 && !isFinished(status) ? run_id : [],
    );
    const reading = new PQueue({ concurrency: 8 });
    return (await Promise.all(ids.reverse().map((id) => reading.add(() => this.get(id).catch(() => []))))).flat();
  }

  /** Without the dormant ones that nobody has asked for. */
  unfinished(): Run[] {
    return [...this.#unfinished.values()];
  }

  /** The run must be at rest. Its directory first gets a name that the next start would clear away. */
  async delete(id: string): Promise<void> {
    const doomed = runFiles(this.#home.runs, UNFINISHED_CREATION + id).directory;
    await rename(runFiles(this.#home.runs, id).directory, doomed);
    this.#inUse.get(id)?.deref()?.removeAllListeners("changed");
    for (const known of [this.#inUse, this.#unfinished, this.#resting]) known.delete(id);
    this.emit("changed", id);
    this.emit("deleted", id);
    await removeTree(doomed);
  }

  /** Resolves once no run is being read or created. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#opening.values());
  }

  /** A known id gives the run that has it, so a client can repeat a request whose reply it lost. */
  create(run: NewRun): Promise<Run> {
    const id = run.runId;
    return this.has(id) ? this.get(id) : this.#open(id, () => this.#write(run));
  }

  #open(id: string, produce: () => Promise<Run>): Promise<Run> {
    const opening = produce()
      .then((run) => {
        this.#inUse.set(id, new WeakRef(run));
        this.#collected.register(run, id);
        run.on("changed", () => this.#file(run));
        for (const signal of ["writeFailed", "writable"] as const) run.on(signal, () => this.emit("changed", id));
        run.on("events", (events, lines) => this.emit("events", events, lines));
        run.on("live", (event) => this.emit("live", event));
        run.on("dormant", () => this.#addToIndex(run));
        this.emit("opened", run);
        this.#file(run);
        return run;
      })
      .finally(() => this.#opening.delete(id));
    this.#opening.set(id, opening);
    return opening;
  }

  #file(run: Run): void {
    if (isFinished(run.state.phase) && !run.worker) {
      this.#unfinished.delete(run.id);
      this.#resting.set(run.id, run.summary());
      this.#addToIndex(run);
    } else {
      this.#resting.delete(run.id);
      this.#unfinished.set(run.id, run);
    }
    this.emit("changed", run.id);
  }

  /** The index vouches for a journal, so it takes none that someone else has changed. */
  #addToIndex(run: Run): void {
    if (!run.journal.wasEdited()) this.#index.record(run.summary(), run.journal.path);
  }

  async #readAgain(run: Run): Promise<Run> {
    await run.close();
    this.#resting.set(run.id, run.summary());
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
        this.#resting.delete(id);
        throw notFound(id);
      }
      await killLeftovers(id, state);
      const message = `The journal ${files.journal} cannot be used: ${messageOf(cause)}.`;
      this.#resting.set(id, damagedSummary(id, state, message));
      throw new FabroError("journal_damaged", message, { cause });
    } finally {
      this.emit("changed", id);
    }
  }

  /** The directory gets its name last, so a run exists whole or not at all. */
  async #write({ runId, spec, env, targets = [], secrets = {}, actor, following }: NewRun): Promise<Run> {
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
        env && writeDurably(draft.env, JSON.stringify(env)),
      ]);
      await rename(draft.directory, files.directory);
      await Promise.all([syncDirectory(files.directory), syncDirectory(this.#home.runs)]);
    } catch (cause) {
      for (const { directory } of [draft, files]) await removeTree(directory).catch(() => {});
      throw new FabroError("journal_unavailable", `Cannot create the run in ${this.#home.runs}: ${messageOf(cause)}.`, {
        cause,
      });
    }
    // The run exists by now, so a repository that takes no ref is for its first stage to report.
    const source = this.has(spec.fork_source_ref?.source_run_id ?? "")
      ? this.summary(spec.fork_source_ref?.source_run_id ?? "")
      : undefined;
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

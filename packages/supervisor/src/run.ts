import { type Activity, applyToActivity } from "@fabro/protocol/activity";
import type { RunSummary } from "@fabro/protocol/api";
import { stamp } from "@fabro/protocol/drafts";
import { FabroError, messageOf } from "@fabro/protocol/errors";
import type { EventDraft, JournalEvent, LiveEvent } from "@fabro/protocol/events";
import { applyEvent, type RunState } from "@fabro/protocol/run-state";
import type { Environment, Redactor } from "@fabro/protocol/secrets";
import { endsRun } from "@fabro/protocol/status";
import { summaryOf } from "@fabro/protocol/summary";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import { redactorFor } from "./redact-spec.ts";
import { syncDirectory, writeDurably } from "./storage/durable.ts";
import { type Journal, toLine } from "./storage/journal.ts";
import { type RunFiles, readEnvironment } from "./storage/run-files.ts";

/** Syncs events to the journal, then folds and announces them. Rejects with `journal_unavailable`. */
export type Append = (drafts: readonly EventDraft[]) => Promise<void>;

/** What requests may know of a run's worker. */
export interface WorkerHandle {
  pid: number | undefined;
  withdraw(steerId: string, actor: NonNullable<EventDraft["actor"]>): void;
}

export interface RunSignals {
  /** Synced and folded, each with its line in the journal. */
  events: [events: readonly JournalEvent[], lines: readonly string[]];
  live: [LiveEvent];
  /** After new events, and when a worker comes or goes. */
  changed: [];
  /** It has no process and no deadline, so nothing happens until someone asks. Sent in its exclusive turn. */
  dormant: [];
  writeFailed: [];
  /** The journal would take what it refused. */
  writable: [];
  /** Its last event stream has closed. */
  unwatched: [];
  /** This object no longer stands for the run. Each listener hands over what must end before another may. */
  closing: [waitFor: (ended: Promise<unknown>) => void];
}

/** One run in the supervisor. `state` is always the fold of exactly what is on disk. */
export class Run extends EventEmitter<RunSignals> {
  readonly id: string;
  readonly files: RunFiles;
  readonly journal: Journal;
  readonly state: RunState;
  /** What its stages have streamed and not yet journaled. */
  readonly activity: Activity = new Map();
  worker: WorkerHandle | undefined;
  /** The index had it when it was opened: no process of its was left, and none has been started since. */
  wasAtRest = false;
  /** How many event streams are open on it. */
  watchers = 0;
  /** Why the journal last refused a write, until one of that size fits. */
  writeFault: string | undefined;
  #refusedBytes = 0;
  #isClosed = false;
  readonly #turns = new PQueue({ concurrency: 1 });
  #redactor: Redactor | undefined;

  constructor(files: RunFiles, journal: Journal, state: RunState) {
    super();
    this.id = state.runId;
    this.files = files;
    this.journal = journal;
    this.state = state;
    this.on("live", (event) => applyToActivity(this.activity, event));
  }

  /** Nothing else changes the run while `work` runs, so checking a request and appending its event are one step. */
  exclusively<Result>(work: (append: Append) => Result | Promise<Result>): Promise<Result> {
    return this.#turns.add(async () => work((drafts) => this.#append(drafts)));
  }

  /** Resolves with true as soon as `holds` does, or with false after `limitMs`. */
  waitFor(holds: () => boolean, limitMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const finish = (result: boolean): void => {
        clearTimeout(timer);
        this.off("changed", check);
        resolve(result);
      };
      const check = (): void => {
        if (holds()) finish(true);
      };
      const timer = setTimeout(finish, limitMs, false);
      this.on("changed", check);
      check();
    });
  }

  /** Clears the write fault if what was refused would now fit. A smaller write proves nothing. */
  checkRoom(): void {
    try {
      this.journal.checkRoom(this.#refusedBytes);
      this.writeFault = undefined;
      this.#refusedBytes = 0;
      this.emit("writable");
    } catch {
      // The fault stands.
    }
  }

  /** Stops its worker and its watchers, and writes nothing more. */
  async close(): Promise<void> {
    const endings: Promise<unknown>[] = [this.exclusively(() => {})];
    this.#isClosed = true;
    this.emit("closing", (ended) => endings.push(ended));
    await Promise.all(endings);
    this.removeAllListeners();
  }

  /** For a run that is started again, or that was forked. */
  async setEnvironment(env: Environment): Promise<void> {
    this.#redactor = undefined;
    try {
      await writeDurably(this.files.env, JSON.stringify(env));
      await syncDirectory(this.files.directory);
    } catch (cause) {
      throw new FabroError("journal_unavailable", `Cannot write ${this.files.env}: ${messageOf(cause)}.`, { cause });
    }
  }

  /** For text that a client sends into the run. */
  redact(text: string): string {
    try {
      this.#redactor ??= redactorFor(this.state.spec, readEnvironment(this.files));
      return this.#redactor.text(text);
    } catch {
      // Without its environment the run has no secrets we could know, and its next launch reports the loss.
      return text;
    }
  }

  summary(): RunSummary {
    const summary = summaryOf(this.state, this.worker?.pid ?? null);
    return this.writeFault === undefined ? summary : { ...summary, error: { message: this.writeFault } };
  }

  async #append(drafts: readonly EventDraft[]): Promise<void> {
    if (drafts.length === 0) return;
    if (this.#isClosed)
      throw new FabroError(
        "journal_unavailable",
        `${this.journal.path} was changed from outside. Nothing was accepted; try again.`,
      );
    const events = drafts.map((draft, index) => ({ ...stamp(this.id, draft), seq: this.state.lastSeq + 1 + index }));
    const lines = events.map(toLine);
    const text = `${lines.join("\n")}\n`;
    try {
      await this.journal.append(text);
    } catch (cause) {
      this.#refusedBytes = Math.max(this.#refusedBytes, Buffer.byteLength(text));
      this.writeFault = `Cannot write ${this.journal.path}: ${messageOf(cause)}.`;
      this.emit("writeFailed");
      throw new FabroError(
        "journal_unavailable",
        `${this.writeFault} Nothing was accepted; try again once that is mended.`,
        { cause },
      );
    }
    if (events.some(endsRun)) this.writeFault = undefined;
    for (const event of events) {
      applyEvent(this.state, event);
      applyToActivity(this.activity, event);
    }
    this.emit("events", events, lines);
    this.emit("changed");
  }
}

import type { RunSummary } from "@fabro/protocol/api";
import { stamp } from "@fabro/protocol/drafts";
import { FabroError, messageOf } from "@fabro/protocol/errors";
import type { EventDraft, JournalEvent, LiveEvent } from "@fabro/protocol/events";
import { applyEvent, type RunState } from "@fabro/protocol/run-state";
import { type Environment, Redactor } from "@fabro/protocol/secrets";
import { summaryOf } from "@fabro/protocol/summary";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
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
  writeFailed: [];
}

/** One run in the supervisor. `state` is always the fold of exactly what is on disk. */
export class Run extends EventEmitter<RunSignals> {
  readonly id: string;
  readonly files: RunFiles;
  readonly journal: Journal;
  readonly state: RunState;
  worker: WorkerHandle | undefined;
  /** How many event streams are open on it. */
  watchers = 0;
  /** Why the journal last refused a write, until it takes one again. */
  writeFault: string | undefined;
  readonly #turns = new PQueue({ concurrency: 1 });
  #redactor: Redactor | undefined;

  constructor(files: RunFiles, journal: Journal, state: RunState) {
    super();
    this.id = state.runId;
    this.files = files;
    this.journal = journal;
    this.state = state;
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
      this.#redactor ??= new Redactor(readEnvironment(this.files));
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
    const events = drafts.map((draft, index) => ({ ...stamp(this.id, draft), seq: this.state.lastSeq + 1 + index }));
    const lines = events.map(toLine);
    try {
      await this.journal.append(`${lines.join("\n")}\n`);
    } catch (cause) {
      this.writeFault = `Cannot write ${this.journal.path}: ${messageOf(cause)}.`;
      this.emit("writeFailed");
      throw new FabroError(
        "journal_unavailable",
        `${this.writeFault} Nothing was accepted; try again once that is mended.`,
        { cause },
      );
    }
    this.writeFault = undefined;
    for (const event of events) applyEvent(this.state, event);
    this.emit("events", events, lines);
    this.emit("changed");
  }
}

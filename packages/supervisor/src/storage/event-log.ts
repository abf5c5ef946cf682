import { FabroError, type LiveEvent, messageOf } from "@fabro/protocol";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import { type Journal, toLine } from "./journal.ts";

/** How long to wait before retrying a failed journal write. */
export const WRITE_RETRY_MS = 1000;

/** Syncs events to the journal, then folds and announces them. Rejects with `journal_unavailable`. */
export type AppendTo<Draft, Event> = (drafts: readonly Draft[]) => Promise<Event[]>;

export interface Signals<Event> {
  /** Synced and folded, each with its line in the journal. */
  events: [events: readonly Event[], lines: readonly string[]];
  live: [LiveEvent];
  /** After new events, and when a worker comes or goes. */
  changed: [];
  /** The run has no process and no deadline, so only a request can change it. Emitted inside `exclusively`. */
  dormant: [];
  writeFailed: [];
  /** The disk now has room for the write that failed. */
  writable: [];
  /** The last open event stream has closed. */
  unwatched: [];
  /** This object is being replaced. Listeners pass `waitFor` any work that must end first. */
  closing: [waitFor: (ended: Promise<unknown>) => void];
}

/** A journal and its folded state, for a run or an Ask Fabro session. The state reflects only synced events. */
export abstract class EventLog<Draft, Event extends { seq: number }> extends EventEmitter<Signals<Event>> {
  readonly journal: Journal;
  /** The number of open event streams. */
  watchers = 0;
  /** Why the last write failed. Cleared once a write of that size would succeed. */
  writeFault: string | undefined;
  #refusedBytes = 0;
  #isClosed = false;
  readonly #turns = new PQueue({ concurrency: 1 });

  constructor(journal: Journal) {
    super();
    this.journal = journal;
  }

  abstract get lastSeq(): number;
  protected abstract stamp(draft: Draft, seq: number): Event;
  protected abstract apply(event: Event): void;

  /** Nothing else appends while `work` runs, so checking a request and appending its event are one step. */
  exclusively<Result>(work: (append: AppendTo<Draft, Event>) => Result | Promise<Result>): Promise<Result> {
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

  /** Clears `writeFault` if the failed write would now fit. A smaller write that succeeds does not prove that. */
  checkRoom(): void {
    try {
      this.journal.checkRoom(this.#refusedBytes);
      this.writeFault = undefined;
      this.#refusedBytes = 0;
      this.emit("writable");
    } catch {
      // There is still no room, so `writeFault` stays set.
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

  async #append(drafts: readonly Draft[]): Promise<Event[]> {
    if (drafts.length === 0) return [];
    const { path } = this.journal;
    if (this.#isClosed)
      throw new FabroError("journal_unavailable", `${path} was edited externally. Nothing was accepted; try again.`);
    const events = drafts.map((draft, index) => this.stamp(draft, this.lastSeq + 1 + index));
    const lines = events.map(toLine);
    const text = `${lines.join("\n")}\n`;
    try {
      await this.journal.append(text);
    } catch (cause) {
      this.#refusedBytes = Math.max(this.#refusedBytes, Buffer.byteLength(text));
      this.writeFault = `Cannot write ${path}: ${messageOf(cause)}.`;
      this.emit("writeFailed");
      const message = `${this.writeFault} Nothing was accepted; try again once that is fixed.`;
      throw new FabroError("journal_unavailable", message, { cause });
    }
    for (const event of events) this.apply(event);
    this.emit("events", events, lines);
    this.emit("changed");
    return events;
  }
}

import type { LiveEvent } from "@fabro/protocol";
import { FabroError, messageOf } from "@fabro/protocol";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import { type Journal, toLine } from "./journal.ts";

/** How long to wait before trying a journal again that refused a write. */
export const WRITE_RETRY_MS = 1000;

/** Syncs events to the journal, then folds and announces them. Rejects with `journal_unavailable`. */
export type AppendTo<Draft, Event> = (drafts: readonly Draft[]) => Promise<Event[]>;

export interface Signals<Event> {
  /** Synced and folded, each with its line in the journal. */
  events: [events: readonly Event[], lines: readonly string[]];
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
  /** This object is being replaced. Each listener hands over what must end before another may take its place. */
  closing: [waitFor: (ended: Promise<unknown>) => void];
}

/** A journal and its fold, for a run or an Ask Fabro session. The fold is always that of exactly what is on disk. */
export abstract class EventLog<Draft, Event extends { seq: number }> extends EventEmitter<Signals<Event>> {
  readonly journal: Journal;
  /** How many event streams are open on it. */
  watchers = 0;
  /** Why the journal last refused a write, until one of that size fits. */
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

  async #append(drafts: readonly Draft[]): Promise<Event[]> {
    if (drafts.length === 0) return [];
    const { path } = this.journal;
    if (this.#isClosed)
      throw new FabroError("journal_unavailable", `${path} was changed from outside. Nothing was accepted; try again.`);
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

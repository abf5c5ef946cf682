import type { ServerResponse } from "node:http";
import type { JournalEvent, LiveEvent } from "@fabro/protocol";
import type { RunStore } from "../runs/run-store.ts";
import type { EventLog } from "../storage/event-log.ts";
import { EventStream } from "./event-stream.ts";

interface StreamOptions {
  sinceSeq: number;
  /** The event after which the stream ends, once it is known. */
  lastSeq(): number | undefined;
  /** The lines of a server-sent event that go before its data. */
  fieldsOf?(line: string): string;
  live?: boolean;
  /** Returns catch-up events that replace the live events a client has missed. */
  activity?: () => string[];
}

/** Sends the events of a run or a session from `sinceSeq` on, with no gap and no repeat. */
export function streamEvents<Draft, Event extends { seq: number }>(
  log: EventLog<Draft, Event>,
  response: ServerResponse,
  { sinceSeq, lastSeq, fieldsOf, live, activity }: StreamOptions,
): void {
  let next = Math.max(1, sinceSeq);
  let catchingUp = false;
  const drop = (): void => void response.destroy();
  const stream = new EventStream(response, () => {
    log.off("events", onEvents).off("live", onLive).off("closing", drop);
    if (--log.watchers === 0) log.emit("unwatched");
  });
  log.watchers++;

  const left = (): number => (lastSeq() ?? Number.POSITIVE_INFINITY) + 1 - next;
  const hasUnsent = (): boolean => stream.isOpen && next <= log.lastSeq && left() > 0;
  const send = (lines: readonly string[]): void => {
    stream.send(lines.slice(0, Math.max(0, left())), fieldsOf);
    next += lines.length;
  };

  async function catchUp(): Promise<void> {
    catchingUp = true;
    if (stream.isBehind) await stream.drained();
    while (hasUnsent()) {
      if (stream.isBehind) await stream.drained();
      const from = next;
      for await (const lines of log.journal.batchesFrom(next)) {
        send(lines);
        // Break out, so that the journal file is not held open while waiting for a slow client.
        if (stream.isBehind || !hasUnsent()) break;
      }
      if (next === from) throw new Error(`Event ${next} is missing from the journal.`);
    }
    catchingUp = false;
    if (activity) stream.send(activity());
    if (left() <= 0) response.end();
  }

  function onEvents(events: readonly Event[], lines: readonly string[]): void {
    if (catchingUp) return;
    if (events[0]?.seq !== next || stream.isBehind) return void catchUp().catch(drop);
    send(lines);
    if (left() <= 0) response.end();
  }

  function onLive(event: LiveEvent): void {
    if (catchingUp) return;
    if (!stream.isBehind) stream.send([JSON.stringify(event)]);
    else if (activity) catchUp().catch(drop);
  }

  log.on("events", onEvents).on("closing", drop);
  if (live) log.on("live", onLive);
  catchUp().catch(drop);
}

/** Sends the new events of all runs, or of `runIds`. A watcher that falls behind is caught up from the journals. */
export function streamAllRuns(
  store: RunStore,
  response: ServerResponse,
  runIds: readonly string[],
  live: boolean,
): void {
  const stream = new EventStream(response, () => store.off("events", onEvents).off("live", onLive));
  const wants = (runId: string): boolean => runIds.length === 0 || runIds.includes(runId);
  /** By run, the events that the watcher was too far behind to be sent. */
  const backlog = new Map<string, { next: number; last: number }>();

  /** Stops early for a slow client, so that the journal file is not held open while waiting. */
  async function sendBacklog(runId: string, range: { next: number; last: number }): Promise<void> {
    const from = range.next;
    for await (const line of (await store.journalOf(runId)).linesFrom(from)) {
      stream.send([line]);
      if (++range.next > range.last || stream.isBehind || !stream.isOpen) break;
    }
    if (range.next === from) throw new Error(`Event ${from} is missing from the journal.`);
  }

  async function catchUp(): Promise<void> {
    // The loop also visits the runs that are added while it waits.
    for (const [runId, range] of backlog) {
      while (stream.isOpen && range.next <= range.last && store.has(runId))
        await (stream.isBehind ? stream.drained() : sendBacklog(runId, range));
      backlog.delete(runId);
    }
  }

  function onEvents(events: readonly JournalEvent[], lines: readonly string[]): void {
    const [first] = events;
    if (!first || !wants(first.run_id)) return;
    const isCatchingUp = backlog.size > 0;
    if (!isCatchingUp && !stream.isBehind) return stream.send(lines);
    const range = backlog.get(first.run_id) ?? { next: first.seq, last: 0 };
    range.last = first.seq + events.length - 1;
    backlog.set(first.run_id, range);
    if (!isCatchingUp) catchUp().catch(() => response.destroy());
  }

  function onLive(event: LiveEvent): void {
    if (wants(event.run_id ?? "") && !stream.isBehind && backlog.size === 0) stream.send([JSON.stringify(event)]);
  }

  store.on("events", onEvents);
  if (live) store.on("live", onLive);
}

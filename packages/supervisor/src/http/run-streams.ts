import type { ServerResponse } from "node:http";
import { activityDrafts } from "@fabro/protocol/activity";
import { stamp } from "@fabro/protocol/drafts";
import type { JournalEvent, LiveEvent } from "@fabro/protocol/events";
import { isFinished } from "@fabro/protocol/status";
import type { Run } from "../run.ts";
import type { RunStore } from "../run-store.ts";
import { EventStream } from "./event-stream.ts";

/** Sends a run's events from `sinceSeq` on, with no gap and no repeat, and closes after the run's last. */
export function streamRun(
  run: Run,
  response: ServerResponse,
  sinceSeq: number,
  wants: { live: boolean; activity: boolean },
): void {
  let next = sinceSeq;
  let catchingUp = false;
  const drop = (): void => void response.destroy();
  const stream = new EventStream(response, () => {
    run.off("events", onEvents).off("live", onLive).off("closing", drop);
    if (--run.watchers === 0) run.emit("unwatched");
  });
  run.watchers++;

  const endIfDone = (): void => {
    if (next > run.state.lastSeq && isFinished(run.state.phase)) response.end();
  };

  async function catchUp(): Promise<void> {
    catchingUp = true;
    if (stream.isBehind) await stream.drained();
    while (stream.isOpen && next <= run.state.lastSeq) {
      if (stream.isBehind) await stream.drained();
      const from = next;
      for await (const lines of run.journal.batchesFrom(next)) {
        stream.send(lines);
        next += lines.length;
        // The file is closed while a slow watcher is waited for.
        if (stream.isBehind || !stream.isOpen) break;
      }
      if (next === from) throw new Error(`Event ${next} is missing from the journal.`);
    }
    catchingUp = false;
    if (wants.activity) stream.send(activityDrafts(run.activity).map((draft) => JSON.stringify(stamp(run.id, draft))));
    endIfDone();
  }

  function onEvents(events: readonly JournalEvent[], lines: readonly string[]): void {
    if (catchingUp) return;
    if (events[0]?.seq !== next || stream.isBehind) return void catchUp().catch(drop);
    stream.send(lines);
    next += lines.length;
    endIfDone();
  }

  function onLive(event: LiveEvent): void {
    if (catchingUp) return;
    if (!stream.isBehind) stream.send([JSON.stringify(event)]);
    else if (wants.activity) catchUp().catch(drop);
  }

  run.on("events", onEvents).on("closing", drop);
  if (wants.live) run.on("live", onLive);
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
  const owed = new Map<string, { next: number; last: number }>();

  /** Stops early for a slow watcher, so that the file is closed while it is waited for. */
  async function sendOwed(runId: string, range: { next: number; last: number }): Promise<void> {
    const from = range.next;
    for await (const line of (await store.journalOf(runId)).linesFrom(from)) {
      stream.send([line]);
      if (++range.next > range.last || stream.isBehind || !stream.isOpen) break;
    }
    if (range.next === from) throw new Error(`Event ${from} is missing from the journal.`);
  }

  async function catchUp(): Promise<void> {
    // The loop also visits the runs that are added while it waits.
    for (const [runId, range] of owed) {
      while (stream.isOpen && range.next <= range.last && store.has(runId))
        await (stream.isBehind ? stream.drained() : sendOwed(runId, range));
      owed.delete(runId);
    }
  }

  function onEvents(events: readonly JournalEvent[], lines: readonly string[]): void {
    const [first] = events;
    if (!first || !wants(first.run_id)) return;
    const isCatchingUp = owed.size > 0;
    if (!isCatchingUp && !stream.isBehind) return stream.send(lines);
    const range = owed.get(first.run_id) ?? { next: first.seq, last: 0 };
    range.last = first.seq + events.length - 1;
    owed.set(first.run_id, range);
    if (!isCatchingUp) catchUp().catch(() => response.destroy());
  }

  function onLive(event: LiveEvent): void {
    if (wants(event.run_id ?? "") && !stream.isBehind && owed.size === 0) stream.send([JSON.stringify(event)]);
  }

  store.on("events", onEvents);
  if (live) store.on("live", onLive);
}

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

/** Sends the new events of all runs, or of `runIds`. There is no replay, so a watcher that falls behind misses some. */
export function streamAllRuns(
  store: RunStore,
  response: ServerResponse,
  runIds: readonly string[],
  live: boolean,
): void {
  const stream = new EventStream(response, () => store.off("events", onEvents).off("live", onLive));
  const wants = (runId = ""): boolean => !stream.isBehind && (runIds.length === 0 || runIds.includes(runId));

  function onEvents(events: readonly JournalEvent[], lines: readonly string[]): void {
    if (wants(events[0]?.run_id)) stream.send(lines);
  }

  function onLive(event: LiveEvent): void {
    if (wants(event.run_id)) stream.send([JSON.stringify(event)]);
  }

  store.on("events", onEvents);
  if (live) store.on("live", onLive);
}

import type { ServerResponse } from "node:http";
import type { JournalEvent, LiveEvent } from "@fabro/protocol/events";
import { isFinished } from "@fabro/protocol/status";
import type { Run } from "../run.ts";
import type { RunStore } from "../run-store.ts";

const KEEP_ALIVE_MS = 15_000;
/** A watcher with this much unread is behind: it gets no live events, and the rest waits in the journal. */
const BEHIND_BYTES = 256 * 1024;

class EventStream {
  readonly #response: ServerResponse;

  constructor(response: ServerResponse, onClose: () => void) {
    this.#response = response;
    response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" }).flushHeaders();
    const keepAlive = setInterval(
      () => this.isOpen && !this.isBehind && response.write(": keep-alive\n\n"),
      KEEP_ALIVE_MS,
    );
    const close = (): void => {
      clearInterval(keepAlive);
      onClose();
    };
    if (response.destroyed) queueMicrotask(close);
    else response.once("close", close);
  }

  get isOpen(): boolean {
    return !this.#response.destroyed && !this.#response.writableEnded;
  }

  get isBehind(): boolean {
    return this.#response.writableLength > BEHIND_BYTES;
  }

  send(lines: readonly string[]): void {
    if (this.isOpen) this.#response.write(lines.map((line) => `data: ${line}\n\n`).join(""));
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        this.#response.off("drain", done).off("close", done);
        resolve();
      };
      this.#response.on("drain", done).on("close", done);
    });
  }
}

/** Sends a run's events from `sinceSeq` on, with no gap and no repeat, and closes after the run's last. */
export function streamRun(run: Run, response: ServerResponse, sinceSeq: number, live: boolean): void {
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
    while (stream.isOpen && next <= run.state.lastSeq) {
      if (stream.isBehind) await stream.drained();
      const from = next;
      for await (const line of run.journal.linesFrom(next)) {
        stream.send([line]);
        next++;
        // The file is closed while a slow watcher is waited for.
        if (stream.isBehind || !stream.isOpen) break;
      }
      if (next === from) throw new Error(`Event ${next} is missing from the journal.`);
    }
    catchingUp = false;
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
    if (!catchingUp && !stream.isBehind) stream.send([JSON.stringify(event)]);
  }

  run.on("events", onEvents).on("closing", drop);
  if (live) run.on("live", onLive);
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

import type { ServerResponse } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import type { FleetUpdate, RunSummary } from "@fabro/protocol";
import type { RunStore } from "../runs/run-store.ts";
import { EventStream } from "./event-stream.ts";

const BETWEEN_UPDATES_MS = 100;

/** Sends the listed runs, then each one that changes. A slow client gets fewer updates, but always the latest state. */
export function streamFleet(store: RunStore, response: ServerResponse, isListed: (run: RunSummary) => boolean): void {
  const changed = new Set<string>();
  let isSending = false;
  const stream = new EventStream(response, () => store.off("changed", onChanged));
  const send = (update: FleetUpdate): void => stream.send([JSON.stringify(update)]);

  async function sendChanges(): Promise<void> {
    isSending = true;
    while (stream.isOpen && changed.size > 0) {
      if (stream.isBehind) await stream.drained();
      const runs = [...changed].flatMap((id) => store.findSummary(id) ?? []).filter(isListed);
      for (const { run_id } of runs) changed.delete(run_id);
      send({ whole: false, runs, removed: [...changed] });
      changed.clear();
      await delay(BETWEEN_UPDATES_MS);
    }
    isSending = false;
  }

  function onChanged(runId: string): void {
    changed.add(runId);
    if (!isSending) sendChanges().catch(() => response.destroy());
  }

  store.on("changed", onChanged);
  send({ whole: true, runs: store.summaries().filter(isListed), removed: [] });
}

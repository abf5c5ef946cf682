import assert from "node:assert/strict";
import { test } from "node:test";
import { applyEvent, initialRunState, stamp } from "@fabro/protocol";
import { nextAction } from "./next-action.ts";

const STAGE = { event: "stage.started", stage_id: "a@1", node_id: "a", properties: { handler_type: "agent" } };
const QUEUED = ["run.queued"];
const RUNNING = [...QUEUED, "run.running", STAGE];
const PAUSED = [...RUNNING, "run.pause.requested", "run.paused"];
const CANCELLED = [...RUNNING, "run.cancel.requested"];
const WORKING = { worker: "working", workerHasRun: true };

function actionAfter(events, facts) {
  const state = initialRunState({ ...stamp("run", { event: "run.created", properties: { settings: {} } }), seq: 1 });
  for (const event of events) applyEvent(state, stamp("run", event.event ? event : { event, properties: {} }));
  const action = nextAction({
    state,
    worker: "none",
    workerHasRun: false,
    slot: "none",
    parkAt: 200,
    now: 100,
    ...facts,
  });
  return [action.kind, action.until, action.events?.at(-1).event].filter(Boolean).join(" ");
}

for (const [rule, events, facts, expected] of [
  ["a lost worker's processes are killed first", RUNNING, { worker: "lost" }, "kill_leftovers"],
  ["a queued run asks for a slot", QUEUED, {}, "request_slot"],
  ["a queued run waits for its slot", QUEUED, { slot: "requested" }, "wait Infinity"],
  ["a queued run starts once it has its slot", QUEUED, { slot: "granted" }, "launch"],
  ["a run that had started does not wait for a slot", RUNNING, { slot: "requested" }, "launch"],
  ["a remote worker waits for the last to be gone", RUNNING, { slot: "granted", remoteLaunchAt: 150 }, "wait 150"],
  ["a remote worker that has answered is given the run", RUNNING, { slot: "granted", worker: "connected" }, "admit"],
  ["a paused run gives up its slot", PAUSED, { ...WORKING, slot: "granted" }, "release_slot"],
  ["a paused run keeps its worker for a while", PAUSED, WORKING, "wait 200"],
  ["a paused run is parked after that", PAUSED, { ...WORKING, now: 200 }, "park"],
  ["a cancel gets a worker to commit the stage's files", CANCELLED, {}, "launch"],
  ["a cancel gets only one worker", CANCELLED, { worker: "failed_to_cancel" }, "append run.failed"],
  ["a cancel starts no remote worker", CANCELLED, { remoteLaunchAt: 0 }, "append run.failed"],
  ["a full journal is tried again", RUNNING, { isJournalFull: true }, "wait 1100"],
  ["a full journal does not stop a cancel", CANCELLED, { isJournalFull: true }, "append run.failed"],
  ["a finished run is retired", [...RUNNING, "run.completed"], WORKING, "retire"],
])
  test(rule, () => assert.equal(actionAfter(events, facts), expected));

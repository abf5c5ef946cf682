import assert from "node:assert/strict";
import { test } from "node:test";
import { stamp } from "../events/drafts.ts";
import { closingEvent } from "./answers.ts";
import { microsOf, NO_TOKENS, passedCap } from "./billing.ts";
import { controlsFor, eventOfControl } from "./controls.ts";
import { applyEvent, initialRunState } from "./run-state.ts";
import { hasWork, statusOf } from "./status.ts";
import { receiptOf, undeliveredSteers } from "./steer-ledger.ts";
import { stepSummaryOf } from "./steps.ts";
import { newestStepWithChanges } from "./undo-rules.ts";

const inStage = (event, properties = {}) => ({ event, stage_id: "a@1", node_id: "a", properties });
const RUNNING = ["run.queued", "run.running", inStage("stage.started", { handler_type: "agent" })];

function fold(events, settings = {}) {
  const properties = { settings, source_directory: "/p", repository_root: "/p", workspace: { directory: "/w" } };
  const state = initialRunState({ ...stamp("run", { event: "run.created", properties }), seq: 1 });
  for (const [at, event] of events.entries())
    applyEvent(state, { ...stamp("run", event.event ? event : { event, properties: {} }), seq: at + 2 });
  return state;
}

const ASKED = inStage("interview.started", { question_id: "q", question: "Go?", options: [] });
for (const [rule, events, kind, isBusy] of [
  ["a pause that was only asked for leaves the run running", ["run.pause.requested"], "running", true],
  ["a paused run has no work", ["run.pause.requested", "run.paused"], "paused", false],
  ["an unpause outranks a late pause", ["run.pause.requested", "run.unpause.requested", "run.paused"], "running", true],
  ["an open question blocks the run", [ASKED], "blocked", false],
  ["a pause shows before a question", [ASKED, "run.pause.requested", "run.paused"], "paused", false],
  [
    "an ended run is neither paused nor blocked",
    [ASKED, "run.pause.requested", "run.paused", "run.failed"],
    "failed",
    false,
  ],
])
  test(rule, () => {
    const state = fold([...RUNNING, ...events]);
    assert.deepEqual([statusOf(state).kind, hasWork(state)], [kind, isBusy]);
  });

const STEER = { event: "run.steer", properties: { steer_id: "s", text: "t", kind: "append" } };
const [QUEUED, INJECTED] = ["agent.steer.queued", "agent.steering.injected"].map((name) =>
  inStage(name, STEER.properties),
);
const DROPPED = { event: "agent.steer.dropped", properties: { steer_ids: ["s"], reason: "run_ended" } };
for (const [rule, events, status, waiting] of [
  ["a new steer is accepted", [], "accepted", 1],
  ["a steer that is sent twice counts once", [QUEUED, STEER], "queued", 1],
  ["a steer waits again when its stage ends without it", [QUEUED, inStage("agent.steering.detached")], "accepted", 1],
  ["a delivered steer no longer waits", [QUEUED, INJECTED], "delivered", 0],
  ["a dropped steer no longer waits", [QUEUED, DROPPED], "dropped", 0],
  ["a delivered steer stays delivered", [QUEUED, INJECTED, DROPPED], "delivered", 0],
])
  test(rule, () => {
    const { steers } = fold([...RUNNING, STEER, ...events]);
    assert.deepEqual([receiptOf(steers.all.get("s")).status, undeliveredSteers(steers).length], [status, waiting]);
  });

const usage = (cost) => inStage("agent.usage", { model: "m", billing: { ...NO_TOKENS, total_tokens: 10 }, ...cost });
const [PRICED, UNPRICED] = [usage({ cost_usd_nanos: 4e8 }), usage({ assumed_usd_nanos: 7e8 })];
const RAISED = { event: "run.unpause.requested", properties: { max_cost_usd: 5 } };
for (const [rule, events, caps, micros, isPassed] of [
  ["costs add up", [PRICED, PRICED], { max_cost_usd: 1 }, 800_000, false],
  ["an unknown price makes the total unknown", [PRICED, UNPRICED], {}, null, false],
  ["under a cap an unknown price is assumed", [PRICED, UNPRICED], { max_cost_usd: 1 }, 1_100_000, true],
  ["an unpause can raise the cap", [PRICED, UNPRICED, RAISED], { max_cost_usd: 1 }, 1_100_000, false],
  ["tokens have a cap of their own", [PRICED, PRICED], { max_total_tokens: 20 }, 800_000, true],
  ["what a fork inherits is not its spending", [PRICED, "run.submitted", PRICED], {}, 400_000, false],
])
  test(rule, () => {
    const { billing } = fold([...RUNNING, ...events], caps);
    assert.deepEqual([microsOf(billing.total), passedCap(billing) !== undefined], [micros, isPassed]);
  });

test("steps are numbered by reply, get their files from snapshots, and stay listed once undone", () => {
  const reply = (step, more) => ({
    ...inStage("agent.message", { step, text: "", content: [], model: "m", billing: NO_TOKENS }),
    ...more,
  });
  const changed = (step, file) => ({
    event: "snapshot.taken",
    properties: { snapshot: `${step}`, changes: [{ step, before: `${step - 1}`, after: `${step}`, files: [file] }] },
  });
  const ofSubAgent = reply(undefined, { parent_session_id: "parent" });
  const events = [reply(1), ofSubAgent, reply(2), changed(1, "a"), changed(2, "b"), reply(3)];
  const state = fold([...RUNNING, ...events, inStage("undo.completed", { from_step: 2 })]);
  const steps = [...state.steps.all.values()];
  assert.deepEqual(
    steps.map((step) => stepSummaryOf(state, step)).map(({ step, files, undone }) => [step, files, undone]),
    [
      [1, ["a"], false],
      [2, ["b"], true],
      [3, [], true],
    ],
  );
  assert.equal(newestStepWithChanges(state, steps).number, 1);
});

test("a control message gives back the event that it was made from", () => {
  const state = fold([...RUNNING, inStage("agent.steering.attached"), ASKED]);
  const asked = state.questions.get("q");
  const comments = [{ path: "a", line: 1, quote: "x" }];
  const onTheWire = (value) =>
    JSON.parse(JSON.stringify(value, (key, inner) => (key === "duration_ms" ? undefined : inner)));
  for (const event of [
    { event: "run.steer", properties: { steer_id: "s", text: "t", kind: "append", attachment: "a", comments } },
    { event: "run.interrupt", properties: { stage_ids: ["a@1"] } },
    inStage("run.undo", { undo_id: "u", from_step: 2, force: true }),
    closingEvent(asked, { kind: "text", text: "yes" }, { note: "n" }),
    closingEvent(asked, { kind: "timeout" }),
    { event: "run.pause.requested", properties: { action: "pause" } },
    { event: "run.unpause.requested", properties: { action: "unpause", max_cost_usd: 2 } },
    { event: "run.cancel.requested", properties: { action: "cancel" } },
  ]) {
    const rebuilt = onTheWire(controlsFor(event)).map((control) => eventOfControl(control, state));
    assert.deepEqual(onTheWire(rebuilt), onTheWire([event]));
  }
});

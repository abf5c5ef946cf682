import assert from "node:assert/strict";
import { test } from "node:test";
import { applyEvent, initialRunState, stamp, steersDropped, undeliveredSteers } from "@fabro/protocol";
import { EventEmitter } from "eventemitter3";
import fc from "fast-check";
import { assertInvariant } from "../../../../test/support/invariant.ts";
import { Holds } from "./holds.ts";
import { SteeringHub } from "./hub.ts";

const NODES = { a: "agent", b: "agent", p: "prompt" };
const actor = { kind: "system", system_kind: "engine" };

const node = fc.constantFrom(...Object.keys(NODES));
const steer = fc.record({
  op: fc.constant("steer"),
  kind: fc.constantFrom("append", "interrupt", "follow_up"),
  stage: fc.constantFrom(undefined, undefined, undefined, "a", "b@2", "p"),
  times: fc.constantFrom(1, 1, 1, 1, 1, 20),
});
const operation = fc.oneof(
  steer,
  fc.record({ op: fc.constantFrom("attach", "attachAgain", "take", "finish", "detach"), node }),
  fc.record({ op: fc.constant("withdraw"), pick: fc.nat() }),
  fc.record({ op: fc.constant("relaunch") }),
);

/** A hub with a journal under it, which a relaunch folds afresh. */
class Bench {
  visits = {};
  sources = new Map();
  steerIds = [];

  constructor(settings) {
    this.journal = [{ ...stamp("run", { event: "run.created", properties: { settings } }), seq: 1 }];
    this.relaunch();
  }

  emit = (draft) => {
    const event = { ...stamp("run", draft), seq: this.journal.length + 1 };
    this.journal.push(event);
    applyEvent(this.state, event);
  };

  stageOf = (name) => `${name}@${this.visits[name]}`;

  relaunch() {
    this.state = initialRunState(this.journal[0]);
    for (const event of this.journal.slice(1)) applyEvent(this.state, event);
    const view = { state: this.state, emit: this.emit, changes: new EventEmitter() };
    this.hub = new SteeringHub(view, new Holds(view));
    this.hub.place();
    for (const name of this.sources.keys()) this.attachAgain({ node: name });
  }

  steer({ kind, stage, times }) {
    for (let count = 0; count < times; count++) {
      const steer_id = `s${this.steerIds.length}`;
      this.steerIds.push(steer_id);
      this.emit({ event: "run.steer", actor, properties: { steer_id, text: steer_id, kind, stage } });
      this.hub.place();
    }
  }

  attach({ node }) {
    if (this.sources.has(node)) return;
    this.visits[node] = (this.visits[node] ?? 0) + 1;
    this.emit({
      event: "stage.started",
      node_id: node,
      stage_id: this.stageOf(node),
      properties: { handler_type: NODES[node] },
    });
    this.sources.set(node, this.hub.attach(this.stageOf(node)));
  }

  attachAgain({ node }) {
    if (this.sources.has(node)) this.sources.set(node, this.hub.attach(this.stageOf(node)));
  }

  queuedFor = (name) => [...this.state.steers.unsettled].filter(({ queuedFor }) => queuedFor.has(this.stageOf(name)));

  take({ node }) {
    const source = this.sources.get(node);
    if (!source) return;
    if (this.queuedFor(node).some(({ kind }) => kind === "interrupt")) assert.ok(source.roundSignal().aborted);
    source.take();
    assert.ok(!source.roundSignal().aborted && this.queuedFor(node).every(({ kind }) => kind === "follow_up"));
  }

  finish({ node }) {
    const isOwed = this.queuedFor(node).length > 0;
    const result = this.sources.get(node)?.takeOrDetach();
    if (result) assert.equal(result, isOwed ? "took" : "detached");
    if (result === "detached") this.sources.delete(node);
  }

  detach({ node }) {
    this.hub.detach(this.stageOf(node));
    this.sources.delete(node);
  }

  withdraw({ pick }) {
    this.hub.withdraw(this.steerIds[pick % this.steerIds.length], actor);
  }
}

function assertEverySteerHasAPlace({ state, queuedFor }) {
  const waiting = [...state.steers.unsettled];
  assert.ok(
    waiting.every(({ buffered, queuedFor }) => buffered !== queuedFor.size > 0),
    "buffered or owed, and not both",
  );
  const most = state.spec.settings.drop_oldest_past;
  if (most === undefined) assert.ok([...state.steers.all.values()].every(({ dropped }) => dropped !== "queue_full"));
  else {
    assert.ok(waiting.filter(({ buffered }) => buffered).length <= most);
    for (const name of Object.keys(NODES)) assert.ok(queuedFor(name).length <= most);
  }
  const hasAgent = [...state.steers.attached].some((id) => !id.startsWith("p"));
  assert.ok(
    !hasAgent || !waiting.some(({ buffered, stage }) => buffered && stage === undefined),
    "no agent is kept waiting",
  );
}

function assertDeliveries({ journal }) {
  const sent = new Map(
    journal.filter(({ event }) => event === "run.steer").map((event) => [event.properties.steer_id, event]),
  );
  const newest = new Map();
  for (const { event, stage_id, properties } of journal) {
    if (event !== "agent.steering.injected") continue;
    const { seq, properties: steer } = sent.get(properties.steer_id);
    assert.ok(steer.stage ? stage_id.startsWith(steer.stage) : !stage_id.startsWith("p"), "only where it was aimed");
    const sort = `${stage_id} ${steer.kind === "follow_up"}`;
    assert.ok(seq > (newest.get(sort) ?? 0), "in order of acceptance");
    newest.set(sort, seq);
  }
}

test("for any order of steer, attach, detach, withdraw, relaunch and end, no steer is lost or repeated", () => {
  const property = fc.property(
    fc.array(operation, { maxLength: 60, size: "max" }),
    fc.constantFrom(undefined, 32),
    (operations, most) => {
      const bench = new Bench({ drop_oldest_past: most });
      for (const step of operations) {
        bench[step.op](step);
        assertEverySteerHasAPlace(bench);
      }
      bench.emit(steersDropped(undeliveredSteers(bench.state.steers), "run_ended"));
      bench.emit({ event: "run.completed", properties: {} });
      assertInvariant(bench.journal);
      assertDeliveries(bench);
    },
  );
  fc.assert(property, { seed: 4, numRuns: 400 });
});

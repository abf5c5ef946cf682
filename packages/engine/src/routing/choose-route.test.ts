import assert from "node:assert/strict";
import { test } from "node:test";
import { chooseRoute } from "./choose-route.ts";

/** The target and the reason of the edge that is taken. `edges` gives each target's attributes. */
function routeOf(edges, result = {}, { kind = "agent", context = {} } = {}) {
  const outcome = { status: "succeeded", ...result };
  const route = chooseRoute(
    { id: "here", kind, attrs: {} },
    Object.entries(edges).map(([to, attrs]) => ({ from: "here", to, attrs })),
    outcome,
    new Map(Object.entries({ outcome: outcome.status, ...context })),
  );
  return route && `${route.edge.to} by ${route.reason}`;
}

test("a condition outranks a label, a label a suggestion, and a suggestion the weights", () => {
  const edges = { a: { weight: 9 }, b: {}, c: { label: "[C] Careful" }, d: { condition: "context.score >= 8" } };
  const both = { preferred_label: "careful", suggested_next_ids: ["b"] };
  assert.equal(routeOf(edges, both, { context: { score: 8 } }), "d by condition");
  assert.equal(routeOf(edges, both, { context: { score: 7 } }), "c by preferred_label");
  assert.equal(routeOf(edges, { suggested_next_ids: ["nowhere", "b"] }), "b by suggested_next");
  assert.equal(routeOf(edges), "a by unconditional");
});

test("equal weights go to the first target by name", () => {
  assert.equal(routeOf({ b: {}, a: {} }), "a by unconditional");
});

test("a failure that says nothing of the work, or that ends the route, follows only a condition", () => {
  for (const flag of ["no_verdict", "ends_route"]) {
    const result = { status: "failed", [flag]: true };
    assert.equal(routeOf({ next: {} }, result), undefined);
    assert.equal(routeOf({ next: {}, fix: { condition: "outcome=failed" } }, result), "fix by condition");
  }
});

test("a condition on preferred_label does not see an earlier stage's label", () => {
  const edges = { again: { condition: "preferred_label=redo" }, next: {} };
  assert.equal(routeOf(edges, {}, { context: { preferred_label: "redo" } }), "next by unconditional");
});

test("a person's choice stands when another edge has the same label", () => {
  const edges = { a: { label: "Go" }, b: { label: "Go" } };
  const chosen = { preferred_label: "Go", suggested_next_ids: ["b"] };
  assert.equal(routeOf(edges, chosen, { kind: "human" }), "b by preferred_label");
});

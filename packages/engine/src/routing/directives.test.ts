import assert from "node:assert/strict";
import { test } from "node:test";
import { verdictOf } from "./directives.ts";

const edges = [{ from: "a", to: "b", attrs: { label: "[F] Fix" } }];

test("the last directive stands, amid prose, code and other JSON", () => {
  const reply =
    'if (x) { y } {"outcome": "succeeded"} then {"result": {"outcome": "fail", "failure_reason": "a } b"}} {"n": 1}';
  assert.deepEqual(verdictOf([reply, "Got it."], edges).result.failure, {
    message: "a } b",
    failure_class: "deterministic",
  });
});

test("a key inside context_updates is not a directive of its own", () => {
  const { result } = verdictOf(['{"preferred_label": "fix", "context_updates": {"outcome": "failed"}}'], edges);
  assert.deepEqual([result.status, result.preferred_label], ["succeeded", "fix"]);
});

test("a broken directive or an unknown label is reported", () => {
  assert.match(verdictOf(["{'outcome': 'failed'}"], edges).problems[0], /not valid JSON/);
  assert.match(verdictOf(['{"preferred_next_label": "Ship"}'], edges).problems[0], /no edge has the label "Ship"/);
  assert.deepEqual(verdictOf(["The outcome: good."], edges), undefined);
  assert.match(
    verdictOf(['Not {"preferred_label": "Fix"} but {"preferred_label": "Ship",}'], edges).problems[0],
    /not valid/,
  );
  for (const broken of [
    '{\n // tests still fail\n "outcome": "failed"\n}',
    'preferred_next_label: "Fix"',
    "**preferred_next_label** = Fix",
    "I could not.\n\n**Outcome:** failed",
    "{outcome: failed}",
  ])
    assert.deepEqual(verdictOf([broken], edges)?.problems, ["it is not valid JSON"], broken);
  for (const code of ["return { id, outcome: won ? 'win' : 'loss' };", "{ code, failure_reason: error.message }"])
    assert.equal(verdictOf([code], edges), undefined, code);
  const tested = [
    { from: "a", to: "b", attrs: { condition: "preferred_label=Reject" } },
    { from: "a", to: "c", attrs: {} },
  ];
  assert.match(verdictOf(['{"preferred_label": "reject"}'], tested).problems[0], /no edge has the label/);
});

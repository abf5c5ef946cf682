import assert from "node:assert/strict";
import { test } from "node:test";
import { didYouMean, nearest } from "./nearest.ts";

test("a slip gets a guess, and an unrelated word gets the choices", () => {
  const known = ["goal", "prompt", "top", "max_cost", "max_retries"];
  const typed = ["gaol", "promt", "tpo", "max_cost_usd", "vars", "x", "timeout"];
  assert.deepEqual(
    typed.map((name) => nearest(name, known)),
    ["goal", "prompt", "top", "max_cost", undefined, undefined, undefined],
  );
  assert.equal(didYouMean("vars", ["goal", "inputs"]), "Use one of: goal, inputs.");
});

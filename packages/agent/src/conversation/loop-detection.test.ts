import assert from "node:assert/strict";
import { test } from "node:test";
import { applyToLoops, initialLoopState, loopIn } from "./loop-detection.ts";

test("replies that keep breaking off are a loop, and an outage in which none begins is not", () => {
  const after = (requests, output_tokens) => {
    const state = initialLoopState();
    for (let sent = 0; sent < requests; sent++)
      applyToLoops(state, { event: "agent.usage", properties: { billing: { output_tokens } } });
    return loopIn(state);
  };
  assert.deepEqual([after(19, 5), after(100, 0)], [undefined, undefined]);
  assert.deepEqual(after(20, 5), { reason: "keeps paying for replies that break off" });
});

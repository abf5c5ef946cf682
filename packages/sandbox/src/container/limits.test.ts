import assert from "node:assert/strict";
import { test } from "node:test";
import { unenforced, withDefaults } from "./limits.ts";

test("a limit counts as enforced only if the container's cgroup shows it", () => {
  const both = ["memory", "CPU"];
  const cases = {
    "3999997952,200000\n": [],
    "max,max": both,
    "9223372036854771712,-1": both,
    ",": both,
    "1000,400000": ["CPU"],
  };
  for (const [output, missing] of Object.entries(cases))
    assert.deepEqual(unenforced(withDefaults({}), output), missing);
  assert.deepEqual(unenforced(withDefaults({ memory_bytes: 0, cpus: 0 }), "max,max"), []);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { diffOfCall } from "./edit-diff.ts";

const shown = (args) => diffOfCall(args).map(({ kind, text }) => `${kind} ${text}`.trim());

test("each kind of edit has a diff, and other calls have none", () => {
  const edit = { old_string: "a\r\n1\r\n2\r\n3\r\n4\r\n5\r\nb", new_string: "A\n1\n2\n3\n4\n5\nB" };
  assert.equal(shown(edit).join(), "removed a,added A,context 1,context 2,gap,context 4,context 5,removed b,added B");
  assert.deepEqual(shown({ file_path: "f", content: "x\ny\n" }), ["added x", "added y"]);
  const update = "*** Begin Patch\n*** Update File: f\n@@ main\n-x\n+y\n";
  assert.deepEqual(shown({ patch: `${update}*** End Patch` }), ["removed x", "added y"]);
  assert.equal(
    shown({ patch: `${update}*** Delete File: g` }).join(),
    "gap Update File: f,removed x,added y,gap Delete File: g",
  );
  for (const args of [{ command: "ls" }, "half a call", null]) assert.deepEqual(shown(args), []);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { splitAtMarks } from "./marks.ts";

test("output and marks come apart the same, wherever the chunks are cut", () => {
  const whole = Buffer.from("né\x1e\x1eab\x1eabc exit 3\n\x1eabc idle\n\x1ex end");
  for (let size = 1; size <= whole.length; size++) {
    const seen = [];
    const push = splitAtMarks("\x1eabc", () => ({
      onData: (data) => seen.push(data),
      onMark: (words) => seen.push(Buffer.from(`<${words}>`)),
    }));
    for (let at = 0; at < whole.length; at += size) push(whole.subarray(at, at + size));
    assert.equal(Buffer.concat(seen).toString(), "né\x1e\x1eab<exit,3><idle>\x1ex end", `chunks of ${size}`);
  }
});

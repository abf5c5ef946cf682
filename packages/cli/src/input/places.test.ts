import assert from "node:assert/strict";
import { test } from "node:test";
import { parsePlace } from "./places.ts";

test("a place is read as people type it and as tools print it", () => {
  for (const [text, path, line, end_line] of [
    ["src/cart.ts:40", "src/cart.ts", 40],
    ["src/cart.ts:40-52", "src/cart.ts", 40, 52],
    ["src/cart.ts:40:7:", "src/cart.ts", 40],
    ["src/cart.ts#L40-L52", "src/cart.ts", 40, 52],
    ["my notes/10:30 call.md:2", "my notes/10:30 call.md", 2],
  ])
    assert.deepEqual(parsePlace(text), { path, line, end_line });
  for (const text of ["src/cart.ts", "src/cart.ts:0", "src/cart.ts:4-", ":4"])
    assert.equal(parsePlace(text), undefined);
});

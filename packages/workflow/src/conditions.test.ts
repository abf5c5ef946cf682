import assert from "node:assert/strict";
import { test } from "node:test";
import { holds, parseCondition } from "./conditions.ts";

const context = {
  outcome: "failed",
  n: 7,
  tags: ["a", "b"],
  text: "all 12 passed",
  off: "false",
  label: "Needs work (again)",
};

for (const [text, expected] of Object.entries({
  "outcome=failed": true,
  "outcome == fail": true,
  "outcome!=success": true,
  "context.n > 6 && n <= 7": true,
  "text > 1": false,
  "n=1 || n=7 && off": false,
  "(n=1 || n=7) && !off": true,
  "tags contains a": true,
  'tags contains "a,b"': false,
  'text matches "\\d+ pass"': true,
  "label=Needs work (again)": true,
  "absent=": true,
  absent: false,
})) {
  test(`${text} is ${expected}`, () =>
    assert.equal(
      holds(parseCondition(text), (key) => context[key]),
      expected,
    ));
}

test("a malformed condition says what was expected", () => {
  for (const text of ["=x", "a &&", "(a", "a > ", "a=1 and b=2", 'a matches "("', "a b"])
    assert.throws(() => parseCondition(text), text);
});

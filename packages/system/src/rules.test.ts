import assert from "node:assert/strict";
import { test } from "node:test";
import { parseRules } from "./rules.ts";

const textsOf = (source) => parseRules(source).map(({ text }) => text);

test("a list gives the same rules however it is typed", () => {
  for (const source of [
    "- use pnpm\n- no mocks\n",
    "* use pnpm  \r\n\r\n+ no mocks",
    "# Rules\n\n<!-- ours,\n- not this -->\n1. use pnpm\n2) no mocks\n-\n---\n",
    "use pnpm\n\nno mocks\n",
  ])
    assert.deepEqual(textsOf(source), ["use pnpm", "no mocks"], JSON.stringify(source));
});

test("a rule keeps its later lines, nested lists and code", () => {
  const rules = parseRules("- wrapped\nby hand\n- run:\n\n  - this\n  # and this\n- last");
  assert.deepEqual(rules, [
    { text: "wrapped\nby hand", start: 0, end: 2 },
    { text: "run:\n\n- this\n# and this", start: 2, end: 6 },
    { text: "last", start: 6, end: 7 },
  ]);
});

test("a block of code stays whole, with the rule before it", () => {
  const code = "```sh\n# lint first\n\n- pnpm lint\n```";
  assert.deepEqual(textsOf(`- Check with:\n\n${code}\n- last`), [`Check with:\n\n${code}`, "last"]);
});

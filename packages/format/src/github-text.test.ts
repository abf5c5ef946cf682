import assert from "node:assert/strict";
import { test } from "node:test";
import { inertOnGitHub } from "./github-text.ts";

test("a model's text mentions nobody, closes no issue and loads no image", () => {
  for (const text of [
    "cc @alice",
    "(@acme/team)",
    "_@bob_",
    "\\@bob",
    "&#64;bob",
    "&commat;bob",
    "![x](https://a.invalid/x)",
    "<IMG src=x>",
    "<!-- fabro:reply 1 -->",
  ]) {
    const inert = inertOnGitHub(text);
    assert.deepEqual([inert === text, inert.replaceAll("\u200b", "")], [false, text]);
  }
  for (const issue of ["#12", "acme/widgets#12", "GH-12", "https://github.com/acme/widgets/issues/12"])
    assert.equal(inertOnGitHub(`Fixes ${issue}, and **resolved**: ${issue}`), `See ${issue}, and **see**: ${issue}`);
  const plain = "Fix the prefix #1 bug for a@b.example, with Array<string> && !done. <!-- a hint -->";
  assert.equal(inertOnGitHub(plain), plain);
});

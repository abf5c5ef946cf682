// The merge that plans an apply: `ours` is the user's checkout, and `theirs` the run's work.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { mergeTrees } from "./merge-trees.ts";
import { Repo } from "./repo.ts";
import { editTree } from "./trees.ts";

const directory = mkdtempSync(join(tmpdir(), "fabro-merge-"));
const repo = new Repo(directory, { PATH: process.env.PATH, HOME: directory });
before(() => repo.text(["init", "-q"]));
after(() => rmSync(directory, { recursive: true }));

/** A name that ends in `*` is executable. */
async function treeOf(files) {
  const edits = new Map();
  for (const [name, input] of Object.entries(files)) {
    const sha = await repo.text(["hash-object", "-w", "--stdin"], { input });
    edits.set(name.replace("*", ""), { mode: name.endsWith("*") ? "100755" : "100644", sha });
  }
  return editTree(repo, undefined, edits);
}

const A = "1\n2\n3\n4\n5\n6\n7\n8\n";
const [TOP, BOTTOM] = [A.replace("1", "top"), A.replace("8", "bottom")];
const BOTH = TOP.replace("8", "bottom");

for (const [rule, ours, theirs, expected] of [
  ["edits to different lines are merged", { a: TOP }, { a: BOTTOM }, { a: BOTH }],
  ["the same edit on both sides is made once", { a: TOP }, { a: TOP }, { a: TOP }],
  ["a new mode and an edit are both kept", { a: TOP }, { "a*": A }, { "a*": TOP }],
  ["the user's edit follows the run's rename", { a: TOP }, { b: BOTTOM }, { b: BOTH }],
  ["the run's edit follows the user's rename", { b: TOP }, { a: BOTTOM }, { b: BOTH }],
  ["a file may become a directory", { a: A, mine: "x" }, { "a/main": "y" }, { "a/main": "y", mine: "x" }],
  ["both sides may delete a file", {}, {}, {}],
  ["edits to the same line conflict", { a: TOP }, { a: A.replace("1", "other") }, ["a"]],
  ["the run cannot delete a file that the user edited", { a: TOP }, {}, ["a"]],
  ["the run cannot edit a file that the user deleted", {}, { a: TOP }, ["a"]],
  ["two new files of one name conflict", { a: A, b: "mine" }, { a: A, b: "theirs" }, ["b"]],
  ["renames to two names conflict", { b: A }, { c: A }, ["a"]],
  ["the user's new file is in the way of the run's directory", { a: A, b: "x" }, { a: A, "b/c": "y" }, ["b"]],
  ["the user's new directory is in the way of the run's file", { a: A, "b/c": "x" }, { a: A, b: "y" }, ["b/c"]],
])
  test(rule, async () => {
    const trees = await Promise.all([{ a: A }, ours, theirs].map(treeOf));
    // After a conflict the user's side stands.
    const wanted = Array.isArray(expected)
      ? { tree: trees[1], conflicts: expected }
      : { tree: await treeOf(expected), conflicts: [] };
    assert.deepEqual(await mergeTrees(repo, ...trees), wanted);
  });

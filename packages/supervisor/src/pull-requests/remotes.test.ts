import assert from "node:assert/strict";
import { test } from "node:test";
import { branchNameFor, repositoryIn } from "./remotes.ts";

test("a remote's repository is found however its address is written", () => {
  const at = (host) => ({ host, owner: "acme", name: "widgets.js" });
  for (const start of [
    "https://github.com/",
    "git@github.com:",
    "ssh://git@ssh.github.com:443/",
    "https://me:token@github.com/",
    "git@github.com-work:",
    "github.com/",
  ])
    for (const end of ["", ".git", "/"])
      assert.deepEqual(repositoryIn(`${start}acme/widgets.js${end}`), at("github.com"), start);
  assert.deepEqual(["acme/widgets.js", "work:acme/widgets.js.git"].map(repositoryIn), [at(undefined), at(undefined)]);
  assert.deepEqual(repositoryIn("git@git.acme.example:acme/widgets.js.git"), at("git.acme.example"));
  assert.deepEqual(["/srv/widgets.git", "../acme/widgets", ""].map(repositoryIn), [undefined, undefined, undefined]);
});

test("a branch is named after the title, in whole words", () => {
  assert.deepEqual(["Speed up the café's importer!", "修复", "Run", "word ".repeat(30)].map(branchNameFor), [
    "fabro/speed-up-the-cafe-s-importer",
    "fabro/work",
    "fabro/work",
    `fabro/${Array(9).fill("word").join("-")}`,
  ]);
});

// What must not go out with a pull request.
import assert from "node:assert/strict";
import { onGitHub } from "../support/github.ts";
import { commitAsUser, finishTask, respondWith } from "../support/landing.ts";

const everPushed = (github) => github.git("log", "--all", "--patch");
const KEY = "dummy-key-0123456789";

onGitHub("commits on a private remote stay out, and so do those that a given base lacks", async (world, github) => {
  world.git("push", "-q", "origin", "main:release");
  await commitAsUser(world, "echo public > public; git init -q --bare ../backup; git remote add backup ../backup");
  world.git("push", "-q", "origin", "main");
  await commitAsUser(world, "echo not-for-everyone > private");
  world.git("push", "-q", "backup", "main");
  for (const base of ["main", "release"]) {
    await finishTask(world, "echo run > a");
    await world.ok(["pr", "create", "last", ...(base === "main" ? [] : ["--base", base])]);
    assert.equal(github.git("rev-parse", `${github.head()}^`), github.git("rev-parse", base));
  }
  assert.doesNotMatch(everPushed(github), /not-for-everyone/);
});

onGitHub("--force does not publish the user's own commit that holds a secret", async (world, github) => {
  await commitAsUser(world, `echo ${KEY} > key; echo mine > a`);
  await commitAsUser(world, "rm key");
  await finishTask(world, "echo run > a");
  const { stderr } = await world.cli(["pr", "create", "last", "--force"], { env: { MY_TOKEN: KEY } });
  assert.match(stderr, /commits of yours that hold a secret, in key\./);
  assert.doesNotMatch(everPushed(github), /dummy-key/);
});

onGitHub("the agent's commits take along no uncommitted file, and no secret in a message", async (world, github) => {
  world.write("notes.txt", "not-for-everyone\n");
  const commits = [
    "echo 1 > a; git add a; git rm -q --cached notes.txt; git commit -qm First",
    "echo 2 > a; git add -A; git commit -qm Second",
    `echo 3 > a; git commit -qam "Use ${KEY}"`,
  ];
  await finishTask(world, commits.join("; "));
  await world.ok(["pr", "create", "last"], { env: { MY_TOKEN: KEY } });
  assert.match(github.git("log", "--format=%B", github.head()), /Second.*First/s);
  assert.doesNotMatch(everPushed(github), /not-for-everyone|dummy-key/);
});

onGitHub("work in a submodule is not left out unasked", async (world, github) => {
  await commitAsUser(
    world,
    "git init -q ../lib; git -C ../lib commit -q --allow-empty -m Lib; git -c protocol.file.allow=always submodule -q add ~/lib lib",
  );
  world.git("push", "-q", "origin", "main");
  await finishTask(world, "echo run > a; echo run > lib/b");
  assert.match((await world.cli(["pr", "create", "last"])).stderr, /in the submodule lib\/.*--force/);
  await world.ok(["pr", "create", "last", "--force"]);
  assert.equal(github.git("diff", "--name-only", `main...${github.head()}`), "a");
});

onGitHub("the work of a run that failed its check is not merged by itself", async (world, github) => {
  world.settings("[run.pull_request]\nauto_merge = true");
  await world.finish('x [script="echo new > made.txt; false"]; start -> x');
  assert.match((await world.cli(["pr", "create", "last"])).stderr, /did not succeed/);
  assert.match(github.pulls[0].body, /did not succeed.*<details>/s);
  assert.deepEqual(github.merges, []);
});

onGitHub("commits that --force published stay in later pushes", async (world, github) => {
  await commitAsUser(world, "echo mine > a; echo mine > helper");
  await finishTask(world, "echo run > a");
  assert.match((await world.cli(["pr", "create", "last", "--base", "main"])).stderr, /1 commit in all/);
  await world.ok(["pr", "create", "last", "--base", "main", "--force"]);
  const head = github.head();
  await world.ok(["pr", "create", "last"]);
  assert.deepEqual([github.head(), github.git("show", `${head}:helper`)], [head, "mine"]);
});

onGitHub("a later push that needs --force turns auto-merge off", async (world, github) => {
  world.settings("[run.pull_request]\nauto_merge = true");
  world.write("notes.txt", "mine\n");
  await finishTask(world, "echo run > a");
  await world.ok(["pr", "create", "last"]);
  respondWith(world, () => ["echo run >> notes.txt"]);
  await world.ok(["continue", "last", "more"]);
  await world.ok(["pr", "create", "last", "--force"]);
  assert.deepEqual(github.merges, ["SQUASH", "disabled"]);
});

import assert from "node:assert/strict";
import { asksForDescription, commitAsUser, DESCRIPTION, finishTask, respondWith } from "../support/landing.ts";
import { onEveryFormat, scenario } from "../support/world.ts";

scenario("apply takes some paths now, and the rest later", async (world) => {
  world.commit({ "src/a": "a\n", "src/old": "one\ntwo\nthree\n", b: "b\n", c: "c\n" });
  const run = await finishTask(world, "echo A > src/a; mv src/old new; echo B > b; echo C > c");
  world.write("c", "mine\n");
  assert.match((await world.cli(["apply", "last", "b", "typo"])).stderr, /changed nothing at typo/);
  assert.deepEqual((await world.json(["apply", "last", "."], { cwd: `${world.project}/src` })).files, ["new", "src/a"]);
  assert.match((await world.cli(["rm", run.id])).stderr, /neither merged nor applied/);
  world.git("checkout", "c");
  assert.deepEqual((await world.json(["apply", "last"])).files, ["b", "c"]);
  await world.ok(["rm", run.id]);
});

scenario("a conflict names both ways on, and --3way leaves markers and can be undone", async (world) => {
  world.commit({ both: "1\n", gone: "1\n", dropped: "1\n", binary: "\0 1", fine: "1\n" });
  const run = await finishTask(
    world,
    "echo run > both; echo run > gone; rm dropped; printf '\\0 run' > binary; echo run > fine; echo run > added",
  );
  await world.sh("echo me > both; rm gone; echo me > dropped; printf '\\0 me' > binary; echo me > added");
  const before = world.git("diff", "--binary");
  assert.match((await world.cli(["apply", "last"])).stderr, /fabro update \w+\n.*fabro apply \w+ --3way/);
  const { code, stdout } = await world.cli(["apply", "last", "--3way", "--json"]);
  assert.deepEqual(
    [code, JSON.parse(stdout).conflicts.map(({ path, kind }) => `${path} ${kind}`)],
    [1, ["added lines", "binary whole_file", "both lines", "dropped deleted", "gone deleted"]],
  );
  assert.deepEqual(
    ["both", "gone", "dropped", "binary", "fine"].map((path) => world.read(path)),
    ["<<<<<<< yours\nme\n=======\nrun\n>>>>>>> the run's\n", "run\n", "me\n", "\0 me", "run\n"],
  );
  assert.match((await world.cli(["rm", run.id])).stderr, /neither merged nor applied/);
  await world.ok(["apply", "last", "--undo"]);
  assert.equal(world.git("diff", "--binary"), before);
});

scenario("--commit commits the run's work alone, with the agent's commits, round by round", async (world) => {
  world.commit({ a: "1\n2\n3\n4\n5\n6\n", staged: "s\n" });
  await world.sh(
    "git config user.name me; git config user.email me@example.invalid; sed -i s/1/mine/ a; echo n > notes.txt",
  );
  await finishTask(world, "echo b > b; git add b; git commit -qm 'Add b, fixes #3'; sed -i s/6/run/ a");
  await commitAsUser(world, "git stash -q; echo c > c");
  await world.sh("git stash pop -q; echo S > staged; git add staged");
  await world.ok(["apply", "last", "--commit"]);
  assert.deepEqual(world.git("log", "--format=%an %s").split("\n"), [
    `me ${DESCRIPTION.title}`,
    "me Add b, see #3",
    "me Later",
    "Test A commit",
  ]);
  assert.deepEqual([world.git("show", "HEAD:a"), world.read("a")], ["1\n2\n3\n4\n5\nrun", "mine\n2\n3\n4\n5\nrun\n"]);
  assert.equal(world.git("status", "--short"), " M a\nM  staged\n?? notes.txt");
  assert.doesNotMatch(world.model.requests.find(asksForDescription).raw, /mine/);

  respondWith(world, () => ["sed -i s/run/again/ a"]);
  await world.ok(["continue", "last", "again"]);
  for (const _ of [1, 2]) await world.ok(["apply", "last", "--commit"]);
  assert.deepEqual(
    [world.git("rev-list", "--count", "HEAD"), world.git("show", "--format=", "--numstat")],
    ["5", "1\t1\ta"],
  );
  assert.doesNotMatch(world.git("fsck", "--no-dangling"), /missing|broken/);
});

scenario("--commit changes nothing if the work needs an uncommitted file or holds a secret", async (world) => {
  world.commit({ a: "a\n", ".gitignore": ".env\n" });
  world.write("helper.js", "export {};\n");
  world.write(".env", "API_TOKEN=dummy-token-of-the-test\n");
  for (const [command, cause] of [
    [`echo 'import "./helper";' > a`, /does not fit.*helper\.js/],
    ["cp .env a", /secret in a\./],
  ]) {
    await finishTask(world, command);
    assert.match((await world.cli(["apply", "last", "--commit"])).stderr, cause);
    assert.deepEqual([world.read("a"), world.git("rev-list", "--count", "HEAD")], ["a\n", "1"]);
  }
});

onEveryFormat("the run's own model writes the commit message, and the run is billed for it", async (world) => {
  world.commit();
  await finishTask(world, "echo a > a");
  const billing = async () => JSON.parse(await world.ok(["inspect", "last"]))[0].billing;
  const before = (await billing()).totals;
  const { stderr } = await world.cli(["apply", "last", "--commit"]);
  assert.equal(world.git("log", "-1", "--format=%B"), DESCRIPTION.commit_message);
  assert.match(stderr, /Cost of describing the work: .*total is now/);

  await world.ok(["server", "stop"]);
  const { stages, totals } = await billing();
  const { stage, billing: own } = stages.at(-1);
  assert.deepEqual([stage.id, own.total_tokens > 0], ["description", true]);
  assert.equal(totals.total_tokens, before.total_tokens + own.total_tokens);
  const [listed] = JSON.parse(await world.ok(["ps", "-a", "--json"]));
  assert.deepEqual([listed.total_tokens, listed.status.kind], [totals.total_tokens, "succeeded"]);
});

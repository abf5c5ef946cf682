import assert from "node:assert/strict";
import { commitAsUser, finishTask, lastTold, respondWith } from "../support/landing.ts";
import { eventually } from "../support/processes.ts";
import { heldUntil, scenario } from "../support/world.ts";

const changedFiles = async (world) => (await world.ok(["diff", "last"])).match(/(?<=^diff --git a\/)\S+/gm);

scenario("an ended run is updated, and its conflicts go to a continuation", async (world) => {
  world.commit({ a: "a\n", b: "b\n", c: "c\n" });
  await world.sh("echo n > notes.txt; echo draft > c");
  const run = await finishTask(world, "echo run > a");
  await commitAsUser(world, "echo B > b; echo final > c");
  assert.deepEqual((await world.json(["update", "last"])).files, ["b", "c"]);
  assert.deepEqual([await changedFiles(world), world.git("show", `fabro/run/${run.id}:b`)], [["a"], "B"]);
  assert.match(await world.ok(["update", "last"]), /already/);

  await commitAsUser(world, "echo me > a");
  respondWith(world, () => []);
  assert.equal((await world.cli(["update", "last"])).code, 1);
  assert.match(lastTold(world.model.requests.at(-1)), /main \(\w+\) has been merged.*a: conflict markers/s);
  // The agent left the markers, so it gets them again.
  assert.match((await world.cli(["apply", "last"])).stderr, /left conflict markers in a\./);
  respondWith(world, () => ["grep -q '<<<<<<< the run' a && echo me-and-run > a"]);
  await world.ok(["update", run.id]);
  assert.deepEqual((await world.json(["apply", "last"])).files, ["a"]);
  assert.equal(world.git("status", "--short") + world.read("a"), " M a\n?? notes.txtme-and-run\n");
});

scenario("a live agent is held between rounds and told, also if the supervisor is killed meanwhile", async (world) => {
  world.commit({ a: "a\n", b: "b\n" });
  const run = await world.handle((await world.ok(["exec", "task", "-d"])).trim());
  (await world.model.next()).shell("echo run > a; echo new > new");
  const second = await world.model.next();
  await commitAsUser(world, "echo me > a; echo B > b");
  const updating = world.spawn(["update", "last"]);
  await run.event("run.pause.requested");
  updating.child.kill("SIGKILL");
  await world.kill(await world.supervisorPid());
  assert.equal(second.rounds, 1);
  await world.ok(["ps"]);
  const told = await world.model.next();
  assert.match(lastTold(told), /changed 2 files.*: a, b\n.*a: conflict markers/s);
  told.shell("echo both > a");
  await world.model.next();
  await world.ok(["undo", "last", "--from", "2", "again"]);
  (await world.model.next()).shell("cat b; echo both > a");
  const last = await world.model.next();
  assert.match(last.toolResults.at(-1).content, /B/);
  last.say("Done.");
  await (await run.watch()).succeeded();
  assert.equal(
    run.journal().filter(({ event, properties }) => event === "run.steer" && /merged/.test(properties.text)).length,
    1,
  );
  assert.deepEqual((await world.json(["apply", "last"])).files, ["a", "new"]);
});

scenario("a run whose agent is done is let finish first, and a paused run stays paused", async (world) => {
  world.commit({ a: "a\n" });
  respondWith(world, (told) => [told.includes("merged") ? "echo both > a" : "echo run > a"]);
  const run = await world.handle((await world.ok(["exec", "task", "--verify", heldUntil("go"), "-d"])).trim());
  await run.event("command.started");
  await commitAsUser(world, "echo me > a");
  const updating = world.cli(["update", "last"]);
  await run.event("run.pause.requested");
  world.release("go");
  assert.equal((await updating).code, 0);
  await world.ok(["apply", "last"]);
  assert.equal(world.read("a"), "both\n");

  world.model.respond = undefined;
  const paused = await world.handle((await world.ok(["exec", "task", "-d"])).trim());
  const first = await world.model.next();
  await world.ok(["pause", "last"]);
  first.shell("true");
  await commitAsUser(world, "echo b > b");
  assert.deepEqual((await world.json(["update", "last"])).files, ["b"]);
  await eventually(async () => (await paused.summary()).status.kind === "paused");
  assert.deepEqual(paused.named("run.unpaused"), []);
});

scenario("an amended commit replaces the old one, and another branch is merged", async (world) => {
  world.commit({ a: "a\n" });
  await commitAsUser(world, "git branch other; echo first > b");
  await finishTask(world, "echo run > a");
  world.write("b", "second\n");
  world.git("commit", "-qa", "--amend", "-m", "Amended");
  assert.deepEqual([(await world.json(["update", "last"])).files, await changedFiles(world)], [["b"], ["a"]]);
  await commitAsUser(world, "git checkout -q other; echo c > c");
  world.git("checkout", "-q", "main");
  assert.deepEqual(
    [(await world.json(["update", "last", "--onto", "other"])).files, await changedFiles(world)],
    [["c"], ["a"]],
  );
  assert.deepEqual((await world.json(["apply", "last"])).files, ["a"]);
  assert.match((await world.cli(["update", "last", "--onto", "nope"])).stderr, /"nope" names no commit/);
});

scenario("with no agent a conflict changes nothing, and a submodule moves along", async (world) => {
  world.commit({ a: "a\n" });
  await commitAsUser(
    world,
    "git init -q ../lib; (cd ../lib; git -c user.name=me -c user.email=me@example.invalid commit -q --allow-empty -m One); git -c protocol.file.allow=always submodule -q add ../lib lib",
  );
  await world.finish('x [script="echo run > a"]; start -> x -> exit');
  const directory = (await world.ok(["path", "last"])).trim();
  await commitAsUser(
    world,
    "(cd lib; echo two > two; git add two; git -c user.name=me -c user.email=me@example.invalid commit -qm Two)",
  );
  await world.ok(["update", "last"]);
  assert.deepEqual([world.read(`${directory}/lib/two`), await changedFiles(world)], ["two\n", ["a"]]);
  await commitAsUser(world, "echo me > a");
  assert.match((await world.cli(["update", "last"])).stderr, /conflicts with main.* in a\..*--3way/);
  assert.equal(world.read(`${directory}/a`), "run\n");
});

scenario("a run that takes an update's markers out of a file is applied", async (world) => {
  world.commit({ a: "<<<<<<< the run's\nrun\n=======\nme\n>>>>>>> main\n" });
  await finishTask(world, "echo both > a");
  const { stderr } = await world.cli(["apply", "last"]);
  assert.deepEqual([world.read("a"), /markers/.test(stderr)], ["both\n", false]);
});

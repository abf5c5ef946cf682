// What a relaunch, a resume, a fork or a continuation must keep, and what it must start afresh.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { eventually, isAlive } from "../support/processes.ts";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const GATE = workflow('gate [shape=hexagon]; start -> gate; gate -> exit [label="[Y] Yes"]');
const damage = (run) =>
  writeFileSync(run.journalPath, readFileSync(run.journalPath, "utf8").replace('{"seq":3', 'X"seq":3'));

scenario("continue keeps what the branches beside the last agent did and were answered", async (world) => {
  world.model.respond = (request) => request.say("Done.");
  const run = await world.start(
    workflow(`fork [shape=component]; join [shape=tripleoctagon]; work [prompt=W]; gate [shape=hexagon]
      yes [script="echo yes >> ran"]; no [script="echo no >> ran"]
      start -> fork -> {work gate}; gate -> yes -> join; gate -> no -> join; work -> join -> exit`),
  );
  await Promise.all([run.stage("stage.completed", "work@1"), run.event("run.blocked")]);
  await run.answer("no");
  await run.succeeded();
  await world.ok(["continue", "last", "more"]);
  assert.deepEqual([world.read("ran"), world.model.requests.at(-1).steers], ["no\n", ["more"]]);
});

scenario(
  "an answer that was accepted before a cancel stands after resume, and resume also ends a pause",
  async (world) => {
    const run = await world.start(GATE);
    await run.event("run.blocked");
    await world.ok(["pause", "last"]);
    await eventually(async () => (await run.summary()).worker_pid === null);
    await run.answer("y");
    await world.ok(["cancel", "last"]);
    await world.ok(["resume", "last"]);
    assert.equal(run.named("interview.started").length, 1);

    const paused = await world.start(GATE);
    await paused.event("run.blocked");
    await world.ok(["pause", "last"]);
    await world.ok(["resume", "last", "-d"]);
    assert.equal((await paused.summary()).status.kind, "blocked");
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

for (const [name, node] of [
  ["an agent", 'work [prompt=W, timeout="2s"]'],
  [
    "a child workflow",
    `work [shape=house, timeout="2s", stack.child_dot_source="digraph { a [prompt=W]; start -> a -> exit }"]`,
  ],
]) {
  scenario(`a relaunch does not reset the timeout of ${name}`, async (world) => {
    const run = await world.start(workflow(`${node}; start -> work -> exit`));
    await run.event("stage.clock", ({ properties }) => properties.worked_ms >= 600);
    await world.kill((await run.summary()).worker_pid);
    await run.ended();
    const readings = run.named("stage.clock").map(({ properties }) => properties.worked_ms);
    assert.deepEqual(readings, [200, 400, 600, 800, 1000, 1200, 1400, 1600, 1800]);
    assert.match(run.named("stage.failed").at(-1).properties.failure.message, /timed out/);
  });
}

scenario("a fork of a failed run tries the stage that failed again", async (world) => {
  await world.finish('b [script="test -e $HOME/mended", on_failure=exit]; start -> b -> exit');
  world.release("mended");
  await world.ok(["resume", (await world.json(["fork", "last"])).new_run_id]);
});

scenario("a goal gate on a path that lost a race does not spoil the run", async (world) => {
  const run = await world.finish(`fork [shape=component, join_policy=first_success]; join [shape=tripleoctagon]
    a [script=true, goal_gate=true]; b [script="${heldUntil("never")}", goal_gate=true]; start -> fork -> {a b} -> join -> exit`);
  assert.equal(run.end.reason, "completed");
});

scenario(
  "damage that appears under a running supervisor is reported, and mending it brings the run back",
  async (world) => {
    const run = await world.start(GATE);
    await run.event("run.blocked");
    const sound = readFileSync(run.journalPath);
    damage(run);
    assert.match((await world.cli(["doctor"])).stdout, /damaged.*line 3 is not JSON/);
    assert.match((await world.cli(["answer", run.id, "y"])).stderr, /line 3 is not JSON/);
    writeFileSync(run.journalPath, sound);
    await world.ok(["doctor"]);
    await world.ok(["answer", run.id, "y"]);
    await world.ok(["wait", run.id]);
  },
);

scenario(
  "the processes of a run whose journal is damaged are ended",
  async (world) => {
    const run = await world.start(workflow('a [script="echo $$; sleep 600"]; start -> a -> exit'));
    const pid = Number((await run.event("command.output.delta")).properties.delta);
    const [{ worker_pid }, supervisorPid] = [await run.summary(), await world.supervisorPid()];
    process.kill(worker_pid, "SIGSTOP");
    for (const victim of [supervisorPid, worker_pid]) await world.kill(victim);
    damage(run);
    await world.ok(["ps"]);
    assert.equal(isAlive(pid), false);
  },
  { skip: process.platform !== "linux" && "only Linux can find a process by its environment" },
);

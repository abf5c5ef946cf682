import assert from "node:assert/strict";
import { inTerminal, onScreen } from "../support/terminal.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const GATE = workflow(`gate [shape=hexagon, label="Ship it?"]; start -> gate
  gate -> exit [label="[Y] Yes"]; gate -> exit [label="[N] No"]`);

async function agents(world, names) {
  const started = [];
  for (const name of names)
    started.push({ run: await world.start(ONE_AGENT, ["--name", name]), request: await world.model.next() });
  return started;
}

onScreen("top steers the second of three runs, even if the order changes meanwhile", async (world) => {
  const [first, second, third] = await agents(world, ["first", "second", "third"]);
  const top = inTerminal(world, ["top"]);
  await top.shows(/● 3 running.*❯ ● running +third.*second.*first/s);
  top.press("Down");
  await top.shows(/❯ ● running +second/);
  await world.start(GATE, ["--name", "asking"]);
  await top.shows(/\? 1 for you.*\? question +asking.*third.*❯ ● running +second/s);
  top.press("C-s");
  top.type("only you");
  top.press("Enter");
  await top.shows(/waiting: only you\n─ Steer run \w+ \(second\)/);
  second.request.say("Nearly done.");
  assert.deepEqual((await world.model.next()).steers, ["only you"]);
  await top.shows(/110 tokens · \$0\.0003.*steer delivered to work@1/s);
  assert.deepEqual([await first.run.receipts(), await third.run.receipts()], [[], []]);
  top.press("C-c");
  assert.equal(await top.exited(), 0);
});

onScreen("top opens a run's stages and then one agent, and acts from each level", async (world) => {
  const [{ run, request }, other] = await agents(world, ["wanted", "other"]);
  request.delta("Said before anyone looked.");
  await run.event("agent.text.delta");
  const top = inTerminal(world, ["top"], { size: [80, 24] });
  await top.shows(/2 running/);
  top.type("WAN");
  await top.shows(/filter: WAN +1 of 1/);
  assert.doesNotMatch(top.screen(), /other/);
  top.press("Enter");
  await top.shows(/❯ ● writing +work@1 +agent/);
  top.press("C-p");
  await top.shows(/pausing.*\^P go on/s);
  top.press("C-p");
  await top.shows(/\^P pause/);

  top.press("Enter");
  await top.shows(/▁ 0 characters\/s.*Said before anyone looked\./s);
  request.delta(" And after.");
  await top.shows(/█.*looked\. And after\./s);
  top.type("look again");
  top.press("C-x");
  assert.deepEqual((await world.model.next()).steers, ["look again"]);
  assert.equal(run.named("run.steer")[0].properties.stage, "work@1");
  top.type("never sent");
  await top.shows(/> never sent/);
  top.press("Escape");
  await top.shows(/\^K cancel/);
  top.press("C-k", "Enter", "C-k");
  await top.shows(/Cancel run \w+ \(wanted\)\?/);
  assert.deepEqual(run.named("run.cancel.requested"), []);
  top.press("y", "Enter");
  await top.shows(/⊘ 1 cancelled/);
  assert.equal((await other.run.summary()).status.kind, "running");
  top.press("C-c");
  await top.exited();
  assert.match(top.screen(), /not sent.*'never sent'/s);
});

onScreen("top answers a question, outlives the supervisor, and forgets a run that is deleted", async (world) => {
  const top = inTerminal(world, ["top"]);
  await top.shows(/No runs/);
  const run = await world.start(GATE);
  await top.shows(/\? Ship it\?/);
  await world.kill(await world.supervisorPid());
  // These come before the question does.
  top.press("C-o", "n");
  await top.shows(/\[Y\] Yes.*❯ n/s);
  top.press("Enter");
  await top.shows(/✓ 1 succeeded/);
  await top.loses(/\[Y\] Yes/);
  assert.equal(run.named("interview.completed")[0].properties.answer, "N");
  await world.ok(["rm", run.id]);
  await top.shows(/No runs/);
  await world.ok(["server", "stop"]);
  assert.equal(await top.exited(), 1);
  assert.match(top.screen(), /The supervisor was stopped/);
});

scenario("off a terminal, top prints what ps does", async (world) => {
  await (await world.start(GATE, ["--name", "日本語"])).event("run.blocked");
  await world.ok(["create", "flow.fabro", "--name", "abcdef"]);
  const lines = (await world.ok(["top"])).split("\n");
  assert.match(lines[1], /^\w+ {2}abcdef {2}submitted/);
  assert.match(lines[2], /^\w+ {2}日本語 {2}blocked/);
  assert.deepEqual(
    (await world.json(["top"])).map(({ open_questions }) => open_questions),
    [[], ["Ship it?"]],
  );
});

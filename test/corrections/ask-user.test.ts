import assert from "node:assert/strict";
import { asksForSummary } from "../support/compaction.ts";
import { eventually } from "../support/processes.ts";
import { ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

const QUESTION = { question: "How many workers?", options: ["2", "4", "A"] };
const resultsOf = (request) => request.toolResults.map(({ content }) => content);

async function asking(world, args = []) {
  const run = await world.start(ONE_AGENT, args);
  (await world.model.next()).tool("ask_user", QUESTION).finish();
  await run.event("run.blocked");
  return run;
}

const parked = (run) => eventually(async () => (await run.summary()).worker_pid === null);
const PARKS_AT_ONCE = { env: { FABRO_PARK_AFTER_MS: "0" } };

onEveryFormat("an agent's question outlasts a killed worker, and the answer is the call's result", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).tool("shell", { command: "echo >> ran" }).tool("ask_user", QUESTION).finish();
  await run.event("run.blocked");
  await world.kill((await run.summary()).worker_pid);
  assert.match(
    await world.ok(["questions"]),
    /How many workers\? \(open for 30m.*\[B\] 2\n.*\[C\] 4\n.*\[D\] A\n.*own words/s,
  );
  await world.ok(["answer", "last", "2", "--note", "for now"]);
  const request = await world.model.next();
  assert.equal(resultsOf(request)[1], "The operator answered: 2\nTheir note: for now");
  request.tool("ask_user", { question: "Which name?" }).finish();
  await run.event("interview.started", ({ properties }) => properties.question === "Which name?");
  await world.ok(["answer", "last", "call it cart"]);
  const last = await world.model.next();
  assert.equal(resultsOf(last)[2], "The operator answered: call it cart");
  last.say("Done.");
  await run.succeeded();
  assert.deepEqual([run.named("interview.started").length, world.read("ran")], [2, "\n"]);
});

for (const [when, options] of [
  ["waits", {}],
  ["is parked", PARKS_AT_ONCE],
])
  scenario(
    `a steer ends the wait while the agent ${when}, and a follow-up does not`,
    async (world) => {
      const run = await asking(world);
      if (options.env) await parked(run);
      await run.steer("afterwards", { follow_up: true });
      assert.match((await world.cli(["steer", "last", "c"])).stderr, /looks like an answer/);
      assert.equal((await run.summary()).status.kind, "blocked");
      await world.ok(["steer", "last", "use a queue instead"]);
      const request = await world.model.next();
      assert.match(resultsOf(request)[0], /did not answer/);
      assert.deepEqual(request.steers, ["use a queue instead"]);
      assert.equal((await run.api("POST", "/questions/q1/answer", { value: "2" })).code, "question_closed");
    },
    options,
  );

scenario("an agent with a steer waiting is not left to wait for an answer", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  await run.steer("use four workers");
  first.tool("ask_user", QUESTION).finish();
  const second = await world.model.next();
  assert.deepEqual(second.steers, ["use four workers"]);
  assert.match(resultsOf(second)[0], /was not asked.*Ask again/);
  assert.deepEqual(run.named("interview.started"), []);
});

scenario(
  "an answer that an interrupt follows, while no worker runs, still reaches the agent",
  async (world) => {
    const run = await asking(world);
    await world.ok(["pause", "last"]);
    await parked(run);
    await run.answer("4");
    await run.steer("and hurry", { interrupt: true });
    await world.ok(["unpause", "last"]);
    const request = await world.model.next();
    assert.deepEqual([resultsOf(request), request.steers], [["The operator answered: 4"], ["and hurry"]]);
  },
  PARKS_AT_ONCE,
);

scenario("with no answer in time, the agent is told to go on and to state its assumption", async (world) => {
  world.settings('[run.agent]\nask_timeout = "50ms"');
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).tool("ask_user", QUESTION).finish();
  const request = await world.model.next();
  assert.match(resultsOf(request)[0], /Nobody answered.*not consent.*best judgement.*state your assumption/);
  request.say("Assumed 2.");
  await run.succeeded();
  world.settings("[run.agent]\nask_timeout = 0");
  assert.equal((await asking(world)).named("interview.started")[0].properties.timeout_seconds, undefined);
});

scenario("it is not offered under --auto-approve, attached with no terminal, or to a sub-agent", async (world) => {
  const offers = [];
  world.model.respond = (request) => {
    offers.push(request.toolNames.includes("ask_user"));
    return request.say("Done.");
  };
  await (await world.start(ONE_AGENT, ["--auto-approve"])).succeeded();
  await world.ok(["run", "flow.fabro"]);
  await world.handle((await world.ok(["continue", "last", "-d", "more"])).trim()).then((run) => run.succeeded());
  await world.ok(["continue", "last", "more"]);
  await world.ok(["create", "flow.fabro"]);
  await world.ok(["resume", "last"]);
  assert.deepEqual(offers, [false, false, true, false, false]);

  world.model.respond = undefined;
  await world.start(ONE_AGENT);
  (await world.model.next()).tool("spawn_agent", { task: "Look around" }).finish();
  const requests = [await world.model.next(), await world.model.next()];
  for (const { prompt, toolNames } of requests)
    assert.equal(toolNames.includes("ask_user"), !prompt.includes("sub-agent"));
});

scenario("an answer outlasts a compaction, and reaches later stages", async (world) => {
  const run = await world.start(workflow('a [prompt="A"]; b [prompt="B"]; start -> a -> b -> exit'));
  (await world.model.next()).tool("ask_user", QUESTION).finish();
  await run.event("run.blocked");
  world.model.respond = (request) => {
    if (asksForSummary(request)) return request.say("A summary.");
    if (/A summary|B$/.test(request.prompt)) return false;
    return request.rounds < 12 ? request.shell(`echo ${request.rounds}`) : request.tooLong();
  };
  await run.answer("sixteen");
  const compacted = await world.model.next();
  assert.match(compacted.prompt, /How many workers.*The operator answered: sixteen/);
  compacted.say("Done.");
  assert.match((await world.model.next()).prompt, /- How many workers\? Answer: sixteen/);
});

import assert from "node:assert/strict";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

scenario("a join does not succeed if a branch failed, whatever its model says", async (world) => {
  world.model.respond = (request) => request.say('Fine. {"outcome": "succeeded"}');
  for (const prompt of ["", ", prompt=Sum"]) {
    const run = await world.finish(`fork [shape=component]; join [shape=tripleoctagon${prompt}]
      a [script=true]; b [script=false]; c [script=true]; ship [script=true]; fix [script=true]
      start -> fork -> {a b c} -> join; join -> ship [condition="outcome=succeeded"]; join -> fix; {ship fix} -> exit`);
    const { properties } = await run.stage("stage.completed", "join@1");
    assert.deepEqual([properties.status, run.path().at(-1)], ["partially_succeeded", "fix@1"]);
  }
});

const CHOICE = `approve [script=true]; reject [script=true]; {approve reject} -> exit
  choose -> approve [label=Approve]; choose -> reject [label=Reject]`;

scenario("a broken, unknown or missing label is asked for again, and no edge is guessed", async (world) => {
  const replies = [
    'Not {"preferred_next_label": "Approve"} but {"preferred_next_label": "Reject",}',
    '{"preferred_next_label": "Rejected"}',
    '{"outcome": "succeeded"}',
    '{"preferred_next_label": "Reject"}',
  ];
  world.model.respond = (request) => request.say(replies[request.rounds]);
  const run = await world.finish(`review [prompt=R]; choose [shape=diamond]; start -> review -> choose; ${CHOICE}`);
  assert.deepEqual(run.path(), ["review@1"]);
  assert.match(run.end.error, /no preferred_next_label was given/);
  assert.match(world.model.requests[1].userTexts.at(-1), /not valid JSON.*"Approve", "Reject"/s);
  assert.match(world.model.requests[2].userTexts.at(-1), /no edge has the label "Rejected"/);
  await world.ok(["resume", "last"]);
  assert.equal(run.path().at(-1), "reject@1");
});

scenario("a command's unknown label takes no edge", async (world) => {
  world.write("said", '{"preferred_next_label": "No"}');
  const run = await world.finish(`choose [script="cat said", output_schema=routing]; start -> choose; ${CHOICE}`);
  assert.deepEqual(run.path(), ["choose@1"]);
  assert.match(run.end.error, /no edge has the label "No"/);
});

scenario(
  "an unknown finish reason is no answer",
  async (world) => {
    world.model.respond = (request) =>
      request.delta("I will now").finish(request.rounds % 2 ? "OTHER" : "MALFORMED_RESPONSE");
    const run = await world.start(ONE_AGENT);
    assert.match((await run.ended()).properties.error, /4 replies in a row that were unfinished/);
  },
  { providers: ["gemini"] },
);

scenario(
  "a tool call written as text, or announced and missing, is no answer",
  async (world) => {
    const run = await world.start(workflow("work [prompt=W]; start -> work -> exit"));
    (await world.model.next()).say('<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>');
    const second = await world.model.next();
    assert.match(second.userTexts.at(-1), /written as text/);
    second.delta("Running it.").finish("tool_use");
    (await world.model.next()).delta("Done.").finish("eos");
    await run.succeeded();
    assert.equal((await run.stage("stage.completed", "work@1")).properties.response, "Done.");
  },
  { providers: ["deepseek"] },
);

scenario("the agent of fabro exec is told how to report a failure, which exits 1", async (world) => {
  world.model.respond = (request) =>
    request.say(`I could not fix it. ${/\{"outcome".*\}/.exec(request.prompt)?.[0].replace("why", "No database.")}`);
  const { code, stderr } = await world.cli(["exec", "Fix the tests"]);
  assert.equal(code, 1);
  assert.match(stderr, /The run failed.*No database\./);
});

scenario("the starter workflow fails when its agent gives up, although the tests pass", async (world) => {
  await world.ok(["init", "--test", "true"]);
  world.model.respond = (request) => request.say('No docs. {"outcome": "failed", "failure_reason": "no API docs"}');
  const { code, stderr } = await world.cli(["run", "implement", "--goal", "add refunds"]);
  assert.deepEqual([code, /no API docs/.test(stderr)], [1, true]);
  assert.match(world.model.requests[0].prompt, /If this stage did not succeed/);
});

import assert from "node:assert/strict";
import { scenario, workflow } from "../support/world.ts";

scenario(
  "a failed command loops to its fix, whose preamble has the goal, the output and the last reply",
  async (world) => {
    const run = await world.start(
      workflow(`goal="Green tests"; plan [shape=tab, prompt="Plan"]; fix [prompt="Fix it"]; check [script="echo no luck >&2; test -e fixed"]
      start -> plan -> check; check -> exit [condition="outcome=success"]; check -> fix; fix -> check`),
    );
    (await world.model.next()).say("Step one: touch it.");
    const request = await world.model.next();
    assert.match(request.prompt, /^Goal: Green tests\n.*check: failed.*no luck.*Step one: touch it\.\n\nFix it$/s);
    request.shell("touch fixed");
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.deepEqual(run.path(), ["plan@1", "check@1", "fix@1", "check@2"]);
    assert.deepEqual(
      run
        .named("edge.selected")
        .map(({ properties }) => properties.reason)
        .slice(-2),
      ["unconditional", "condition"],
    );
  },
);

scenario("a directive's context decides a condition, which outranks its label", async (world) => {
  const run = await world.start(
    workflow(`judge [prompt="Judge"]; a [script="true"]; b [script="true"]
      start -> judge; judge -> a [label="Alpha"]; judge -> b [condition="context.score >= 8 && outcome == succeeded"]; a -> exit; b -> exit`),
  );
  (await world.model.next()).say('```json\n{"preferred_next_label": "alpha", "context_updates": {"score": 9}}\n```');
  await run.succeeded();
  assert.deepEqual(run.path(), ["judge@1", "b@1"]);
});

scenario("when no condition holds the run fails, and names the node and the outcome", async (world) => {
  const run = await world.start(
    workflow(`check [script="false"]; start -> check; check -> exit [condition="outcome=succeeded"]`),
  );
  assert.match((await run.ended()).properties.error, /"check".*outcome failed/);
});

scenario("max_visits=N allows N", async (world) => {
  const run = await world.start(
    workflow(`spin [script="true", max_visits=3]; start -> spin -> spin; spin -> exit [condition="outcome=failed"]`),
  );
  assert.match((await run.ended()).properties.error, /visit limit of 3/);
  assert.deepEqual(run.path(), ["spin@1", "spin@2", "spin@3"]);
});

scenario("a timeout ends a command or an agent, and the run routes on", async (world) => {
  const run = await world.start(
    workflow(
      `slow [script="sleep 600", timeout="50ms"]; think [prompt="T", timeout="50ms"]; start -> slow -> think -> exit`,
    ),
  );
  await run.succeeded();
  assert.deepEqual(
    run.named("stage.failed").map(({ properties }) => properties.failure.message),
    ["The command timed out after 50ms.", "The stage timed out after 50ms."],
  );
});

import assert from "node:assert/strict";
import { asksForSummary } from "../support/compaction.ts";
import { eventually } from "../support/processes.ts";
import { ONE_AGENT, scenario } from "../support/world.ts";

scenario("a loop that goes on after its reminder pauses the run and notifies, through a restart", async (world) => {
  world.settings(
    '[run.notifications.log]\nprovider = "command"\ncommand = "cat > $HOME/next; mv $HOME/next $HOME/told"',
  );
  world.model.respond = (request) =>
    request.steers.length > 0 ? request.say("Done.") : request.tool("read_file", { file_path: "missing" }).finish();
  const run = await world.start(ONE_AGENT);
  await run.event("run.paused");
  await eventually(() => world.exists("../told"));
  assert.match(JSON.parse(world.read("../told")).text, /work@1 keeps repeating the same tool calls.*fabro unpause/s);
  await world.ok(["server", "restart"]);
  await run.watch();
  assert.match(await world.ok(["ps"]), /paused \(loop\).*keeps repeating/s);
  assert.deepEqual([world.model.requests.length, run.named("agent.loop.detected").length], [20, 1]);
  await run.steer("The file is gone");
  await world.ok(["unpause", "last"]);
  await run.succeeded();
});

scenario(
  "tool calls that are always cut off pause the run, and so do calls that differ and all fail",
  async (world) => {
    world.model.respond = (request) =>
      request.partialTool("write_file", `{"content": "${request.rounds}`).finish("max_tokens");
    const run = await world.start(ONE_AGENT);
    const { seq } = await run.event("run.paused");
    assert.equal(world.model.requests.length, 4);
    world.model.respond = (request) => request.tool("read_file", { file_path: `missing${request.rounds}` }).finish();
    await world.ok(["unpause", "last"]);
    await run.event("run.paused", (event) => event.seq > seq);
    assert.equal(world.model.requests.length, 4 + 30);
  },
  { providers: ["deepseek"] },
);

scenario("an agent that polls is not paused at its second reminder", async (world) => {
  world.model.respond = (request) => (request.rounds < 21 ? request.shell("sleep 0") : request.say("Done."));
  const run = await world.start(ONE_AGENT);
  const end = await Promise.race([run.ended(), run.event("run.paused")]);
  assert.deepEqual([end.event, run.named("agent.loop.detected").length], ["run.completed", 2]);
});

scenario("a token count that a summary does not bring down causes no second one", async (world) => {
  let rounds = 0;
  world.model.respond = (request) => {
    if (asksForSummary(request)) return request.say("A summary.");
    request.usage({ input: 5_000_000 });
    return ++rounds < 6 ? request.tool("glob", { pattern: `${rounds}` }).finish() : request.say("Done.");
  };
  const run = await world.start(ONE_AGENT);
  await run.succeeded();
  assert.equal(run.named("agent.compaction.completed").length, 1);
});

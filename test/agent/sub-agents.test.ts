import assert from "node:assert/strict";
import { eventually, isAlive } from "../support/processes.ts";
import { ONE_AGENT, scenario } from "../support/world.ts";

const isSubAgent = ({ prompt }) => prompt.startsWith("You are a sub-agent");

/** Has the agent spawn a sub-agent and wait for it, and gives the sub-agent's first request. */
async function spawnAndWait(world, run, first) {
  first.tool("spawn_agent", { task: "Count the files" }).finish();
  const both = [await world.model.next(), await world.model.next()];
  const parent = both.find((request) => !isSubAgent(request));
  const agent_id = parent.toolResults[0].content;
  parent.tool("wait", { agent_id }).finish();
  await run.event("agent.tool.started", ({ properties }) => properties.tool_name === "wait");
  return { child: both.find(isSubAgent), agent_id };
}

scenario("a sub-agent is told of earlier steers, outlives an append, reports back and is billed", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  await run.steer("skip vendor", { interrupt: true });
  const { child, agent_id } = await spawnAndWait(world, run, await world.model.next());
  assert.match(child.prompt, /skip vendor.*Count the files/s);
  assert.ok(!child.toolNames.includes("spawn_agent"));

  await run.steer("any news?");
  const woken = await world.model.next();
  assert.deepEqual([isSubAgent(woken), woken.steers.at(-1)], [false, "any news?"]);
  woken.tool("wait", { agent_id }).finish();
  child.usage({ input: 5000 }).say("There are 7.");
  const last = await world.model.next();
  assert.equal(last.toolResults.at(-1).content, "There are 7.");
  last.say("Done.");
  await run.succeeded();
  assert.equal(run.named("stage.completed")[1].properties.response, "Done.");
  const [interrupted] = run.named("agent.usage");
  assert.equal((await run.summary()).total_tokens, interrupted.properties.billing.total_tokens + 4 * 110 + 5010);
});

for (const [blow, strike, told] of [
  ["an interrupt of its parent", (_, run) => run.steer("stop", { interrupt: true }), /It was interrupted, and/],
  ["a worker's death", async (world, run) => world.kill((await run.summary()).worker_pid), /interrupted by a restart/],
]) {
  scenario(`${blow} stops a sub-agent and its tool, and it can be sent on`, async (world) => {
    const run = await world.start(ONE_AGENT);
    const { child, agent_id } = await spawnAndWait(world, run, await world.model.next());
    child.shell("echo $$; sleep 600");
    const pid = Number((await run.event("agent.tool.output.delta")).properties.delta);
    await strike(world, run);
    const parent = await world.model.next();
    assert.match((await run.event("agent.sub.failed")).properties.error, told);
    await eventually(() => !isAlive(pid));

    parent.tool("send_input", { agent_id, message: "Go on" }).finish();
    const both = [await world.model.next(), await world.model.next()];
    assert.match(both.find(isSubAgent).toolResults[0].content, /interrupted/);
    assert.equal(/stop.*Go on$/s.test(both.find(isSubAgent).userTexts.at(-1)), blow.includes("interrupt"));
    both.find((request) => !isSubAgent(request)).say("Done.");
    await run.succeeded();
    assert.equal(run.named("agent.sub.closed").length, 1);
  });
}

scenario(
  "a pause keeps a sub-agent, where it would otherwise park the run",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    const { child } = await spawnAndWait(world, run, await world.model.next());
    await world.ok(["pause", "last"]);
    child.shell("true");
    await run.event("run.paused");
    await world.ok(["unpause", "last"]);
    (await world.model.next()).say("There are 7.");
    const last = await world.model.next();
    assert.equal(last.toolResults.at(-1).content, "There are 7.");
    last.say("Done.");
    await run.succeeded();
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

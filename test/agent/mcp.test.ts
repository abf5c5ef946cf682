import assert from "node:assert/strict";
import { startAgent } from "../support/agent.ts";
import { answerMcp } from "../support/mcp-server.js";
import { isAlive } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { MCP_SERVER, ONE_AGENT, scenario } from "../support/world.ts";

const LOCAL = `[run.agent.mcps.local]\ncommand = ${MCP_SERVER}\n`;

scenario("servers on stdio and HTTP work in a run, and one that cannot start is reported", async (world) => {
  const tokens = new Set();
  const url = await serve(world, async (request, response) => {
    tokens.add(request.headers.authorization);
    await answerMcp(request, response);
  });
  world.settings(`${LOCAL}env.COLOUR = "blue"
    env.TRACKER_PAT = "dummy-mcp-pat"
    [run.agent.mcps.far-away]
    url = "${url}/mcp?key=dummy-mcp-query"
    headers.Authorization = "Bearer dummy-mcp-token"
    [run.agent.mcps.broken]
    command = "sh"
    args = ["-c", 'echo "$0" >&2; exit 1', "no such {{ env.WHAT }}"]`);
  world.env.WHAT = "package 'x'";
  const { run, call, finish } = await startAgent(world);
  assert.equal(await call("mcp__local__add", { a: 2, b: 3 }), "5");
  assert.equal(await call("mcp__far_away__add", { a: 4, b: 5 }), "9");
  assert.equal(await call("mcp__local__echo", { said: "a\u2028b\u2029c" }), "a\u2028b\u2029c");
  assert.match(await call("mcp__local__add", { a: "two" }), /^ERROR .*number/s);
  const { COLOUR, ANTHROPIC_API_KEY, pid } = JSON.parse(await call("mcp__local__env", {}));
  await finish();
  assert.deepEqual(
    [COLOUR, ANTHROPIC_API_KEY, isAlive(pid), [...tokens]],
    ["blue", undefined, false, ["Bearer dummy-mcp-token"]],
  );
  assert.match(run.named("agent.mcp.failed")[0].properties.error, /no such package 'x'/);
  assert.doesNotMatch(world.read(run.journalPath), /dummy-mcp/);
});

scenario("an interrupt cuts a call that hangs, and the server still serves", async (world) => {
  world.settings(LOCAL);
  const { run, call, finish } = await startAgent(world);
  const hanging = call("mcp__local__hang", {});
  await run.event("agent.tool.started");
  await run.steer("leave it", { interrupt: true });
  assert.match(await hanging, /^ERROR .*interrupted/);
  assert.equal(await call("mcp__local__add", { a: 1, b: 1 }), "2");
  await finish();
});

scenario("an interrupt does not wait for a server that hangs at its start", async (world) => {
  world.settings('[run.agent.mcps.slow]\nscript = "sleep 600"\nstartup_timeout = "10m"');
  const run = await world.start(ONE_AGENT);
  await run.event("agent.mcp.started");
  await run.steer("do without it", { interrupt: true });
  const request = await world.model.next();
  assert.deepEqual(request.steers, ["do without it"]);
  request.say("Done.");
  await run.succeeded();
});

import assert from "node:assert/strict";
import { agentSuite } from "../support/agent-suite.ts";
import { API_KEY } from "../support/model-server.ts";
import { eventually } from "../support/processes.ts";
import { callShell, GUARD, startOn, timesIn, withAgents } from "../support/real-agents.ts";
import { heldUntil, MCP_SERVER, ONE_AGENT } from "../support/world.ts";

agentSuite("codex");

withAgents("codex: its own MCP servers work, under the run's hooks", async (world) => {
  const [command, ...args] = JSON.parse(MCP_SERVER);
  const server = `[mcp_servers.local]\nrequired = true\ncommand = "${command}"\nargs = ${JSON.stringify(args)}\ndefault_tools_approval_mode = "approve"`;
  world.write("../.codex/config.toml", world.read("../.codex/config.toml") + server);
  world.settings(GUARD);
  const run = await startOn(world, "codex");
  (await world.model.next()).tool("mcp__local::add", { a: 20, b: 22 }).finish();
  (await world.model.next()).tool("mcp__local::log", { command: "hooked" }).finish();
  world.model.respond = (request) => request.say("Done.");
  await run.succeeded();
  const [sum, refused] = run.named("agent.tool.completed").map(({ properties }) => properties.output);
  assert.equal(sum, "42");
  assert.match(refused, /not-that-one/);
});

withAgents("codex: with hooks it gets no terminal to type into", async (world) => {
  world.settings(GUARD);
  const run = await startOn(world, "codex");
  (await world.model.next()).tool("exec_command", { cmd: "bash", tty: true, yield_time_ms: 300 }).finish();
  const request = await world.model.next();
  assert.doesNotMatch(request.toolResults[0].content, /session ID/);
  request.say("Done.");
  await run.succeeded();
});

withAgents("codex: a command that its own rules allow is still under hooks and permissions", async (world) => {
  world.settings(GUARD);
  world.write("../.codex/rules/default.rules", 'prefix_rule(pattern=["touch"])');
  const run = await startOn(world, "codex", "--permissions", "read-only");
  callShell(await world.model.next(), "touch hooked");
  callShell(await world.model.next(), "touch allowed");
  await run.event("interview.started");
  assert.deepEqual([world.exists("hooked"), world.exists("allowed")], [false, false]);
  world.model.respond = (request) => request.say("Done.");
  await world.ok(["answer", "last", "once"]);
  await run.succeeded();
  assert.deepEqual([world.exists("allowed"), run.named("agent.tool.completed").length], [true, 2]);
});

withAgents("codex: --max-cost holds the model that it picks itself", async (world) => {
  world.write("../.codex/config.toml", `model = "too-new-for-a-price"\n${world.read("../.codex/config.toml")}`);
  const run = await world.start(ONE_AGENT, ["--backend", "cli", "--provider", "openai", "--max-cost", "0.5"]);
  callShell((await world.model.next()).usage({ input: 150_000 }), "true");
  await run.event("run.paused");
  assert.ok((await run.summary()).total_usd_micros > 500_000);
});

withAgents("codex: a provider of the user's own gets the key, and commands do not", async (world) => {
  const mine = `[model_providers.mine]\nname = "m"\nbase_url = "${world.model.url}/v1"\nenv_key = "OPENAI_API_KEY"`;
  world.write("../.codex/config.toml", `model_provider = "mine"\n${world.read("../.codex/config.toml")}${mine}`);
  const run = await startOn(world, "codex");
  callShell(await world.model.next(), "env > $HOME/env");
  (await world.model.next()).say("Done.");
  await run.succeeded();
  assert.ok(!world.read("../env").includes(API_KEY));
});

withAgents(
  "codex: a pause spares a long command, and a steer that it has been handed is not withdrawn",
  async (world) => {
    const run = await startOn(world, "codex");
    const first = await world.model.next();
    await run.api("POST", "/pause", {});
    first.tool("exec_command", { cmd: `${heldUntil("go")}; touch finished`, yield_time_ms: 300 }).finish();
    await run.event("run.paused");
    world.release("go");
    await eventually(() => world.exists("finished"));

    world.model.respond = (request) => (timesIn(request, "Carry on") > 0 ? false : undefined);
    await world.ok(["unpause", "last"]);
    const request = await world.model.next();
    const { steer_id } = await run.steer("too-late");
    assert.equal((await run.api("DELETE", `/steers/${steer_id}`)).code, "steer_already_delivered");
    world.model.respond = (next) => next.say("That too.");
    request.say("Done.");
    await run.succeeded();
    assert.equal(timesIn(world.model.requests.at(-1), "too-late"), 1);
  },
);

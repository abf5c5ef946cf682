import assert from "node:assert/strict";
import { ONE_AGENT, scenario, workflow } from "./support/world.ts";

/** Thirty cents, at $3 for a million. */
const THIRTY_CENTS = { input: 100_000, output: 0 };

scenario("a cap pauses the run before its next request, through a restart, until it is raised", async (world) => {
  world.model.respond = (request) =>
    request.rounds < 3 ? request.usage(THIRTY_CENTS).shell("echo >> ran") : request.usage(THIRTY_CENTS).say("Done.");
  const run = await world.start(ONE_AGENT, ["--max-cost", "0.5", "--model", "claude-sonnet-4-5"]);
  await run.event("run.paused");
  assert.deepEqual([world.model.requests.length, world.read("ran")], [2, "\n\n"]);
  await world.ok(["server", "restart"]);
  await run.watch();
  assert.match(await world.ok(["ps"]), /paused \(cap\).*200K +\$0\.60.*its cap is \$0\.50/s);
  const refused = await world.cli(["unpause", "last"]);
  assert.deepEqual([refused.code, /--max-cost USD/.test(refused.stderr)], [1, true]);
  await run.steer("while paused");
  await world.ok(["unpause", "last", "--max-cost", "$2"]);
  await run.succeeded();
  assert.deepEqual([world.model.requests.length, world.model.requests[2].steers], [4, ["while paused"]]);
  assert.match((await world.cli(["attach", "last"])).stderr, /Cost: \$1\.20, 400K tokens/);
  assert.match(await world.ok(["inspect", "last"]), /1200000|\$1\.20/);
});

scenario("a token cap is a setting too, and holds the first request of the next stage", async (world) => {
  world.settings("[run.limits]\nmax_total_tokens = 100");
  world.model.respond = (request) => request.say("Done.");
  const run = await world.start(workflow("a [prompt=A]; b [prompt=B, shape=tab]; start -> a -> b -> exit"));
  await run.event("run.paused");
  assert.equal(world.model.requests.length, 1);
  await world.ok(["unpause", "last", "--max-total-tokens", "1000"]);
  await run.succeeded();
  const { stages } = (await run.api("GET", "/billing")).body;
  assert.deepEqual(
    stages.map(({ stage, billing }) => [stage.id, billing.total_tokens, billing.total_usd_micros]),
    [
      ["a@1", 110, 450],
      ["b@1", 110, 450],
    ],
  );
});

scenario(
  "an unknown price is never zero, and --max-cost refuses it until the settings give one",
  async (world) => {
    world.model.respond = (request) => request.say("Done.");
    const file = world.write(
      "flow.fabro",
      workflow('a [prompt=A]; b [prompt=B, model="ollama/qwen3"]; start -> a -> b -> exit'),
    );
    const refused = await world.cli(["run", file, "--max-cost", "1"]);
    assert.deepEqual([refused.code, world.model.requests.length], [1, 0]);
    assert.match(refused.stderr, /price of qwen3 is unknown/);
    assert.match((await world.cli(["run", file])).stderr, /Cost: unknown, 220 tokens/);
    assert.equal((await world.json(["ps", "-a"]))[0].total_usd_micros, null);

    world.settings("[llm.providers.ollama.models.qwen3.costs]\ninput_cost_per_mtok = 1\noutput_cost_per_mtok = 5");
    await world.ok(["run", file, "--max-cost", "1"]);
    assert.equal((await world.json(["ps", "-a"]))[0].total_usd_micros, 450 + 150);
  },
  { providers: ["anthropic", "ollama"] },
);

import assert from "node:assert/strict";
import { ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

/** Thirty cents, at $3 for a million. */
const THIRTY_CENTS = { input: 100_000, output: 0 };

scenario("a cap pauses the run before its next request, through a restart, until it is raised", async (world) => {
  world.model.respond = (request) =>
    request.rounds < 3 ? request.usage(THIRTY_CENTS).shell("echo >> ran") : request.usage(THIRTY_CENTS).say("Done.");
  const run = await world.start(ONE_AGENT, ["--max-cost", "0.5", "--model", "claude-sonnet-4-6"]);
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
      ["a@1", 110, 300],
      ["b@1", 110, 300],
    ],
  );
});

const billOf = async (run) => (await run.api("GET", "/billing")).body.totals;

scenario("interrupted requests are billed, and reach the cap", async (world) => {
  const run = await world.start(ONE_AGENT, ["--max-cost", "1", "--model", "claude-sonnet-4-6"]);
  for (const word of ["one", "two", "three"]) {
    (await world.model.next()).usage({ input: 150_000 }).delta(word);
    await run.event("agent.text.delta", ({ properties }) => properties.delta === word);
    await run.steer(`not ${word}`, { interrupt: true });
  }
  assert.match((await run.event("run.paused")).properties.cap, /an estimated \$1\.35/);
  const { input_tokens, estimated } = await billOf(run);
  assert.deepEqual([world.model.requests.length, input_tokens, estimated], [3, 450_000, true]);
  assert.match(await world.ok(["ps"]), /~\$1\.35/);
});

onEveryFormat("a broken stream is billed, and a request that was turned down is not", async (world) => {
  const run = await world.start(ONE_AGENT, ["--max-total-tokens", "1000"]);
  (await world.model.next()).fail(429, "Slow down", { "retry-after": "0" });
  (await world.model.next()).delta("word ".repeat(1000)).cut();
  await run.event("run.paused");
  const bills = run.named("agent.usage").map(({ properties }) => properties);
  assert.deepEqual([bills.length, bills[0].billing.estimated, bills[0].billing.output_tokens], [1, true, 1250]);
  assert.ok(bills[0].billing.input_tokens >= 100 && bills[0].cost_usd_nanos > 0);
});

scenario(
  "a reply with no finish_reason is billed as reported, and one with no usage by estimate",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    (await world.model.next()).usage({ input: 150_000 }).delta("Done.").finish(null);
    (await world.model.next()).usage({ input: 0, output: 0 }).say("Done.");
    await run.succeeded();
    assert.equal(run.named("agent.usage")[0].properties.billing.input_tokens, 150_000);
    const { billing, cost_usd_nanos } = run.named("agent.message")[0].properties;
    assert.ok(billing.estimated && billing.input_tokens > 500 && cost_usd_nanos > 0);
  },
  { providers: ["deepseek"] },
);

scenario("a request that a crash cut off is billed once", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).usage(THIRTY_CENTS).shell("true");
  await world.model.next();
  const reply = await run.event("agent.message");
  await run.event("agent.llm.started", ({ seq }) => seq > reply.seq);
  await world.kill((await run.summary()).worker_pid);
  (await world.model.next()).say("Done.");
  await run.succeeded();
  const [lost, ...others] = run.named("agent.usage");
  assert.deepEqual(
    [lost.stage_id, Math.round(lost.properties.billing.input_tokens / 1000), others],
    ["work@1", 100, []],
  );
});

scenario("a hook's model waits at the cap and still guards, and is not asked once the run is over", async (world) => {
  const hook = (event) => `[[run.hooks]]\nevent = "${event}"\nprompt = "Is it safe?"\n`;
  world.settings(hook("pre_tool_use") + hook("run_complete"));
  world.model.respond = (request) => {
    if (request.system.startsWith("You check")) return request.say('{"ok": false, "reason": "no"}');
    return request.rounds === 0 ? request.shell("touch ran") : request.usage(THIRTY_CENTS).say("Done.");
  };
  const run = await world.start(ONE_AGENT, ["--max-total-tokens", "100"]);
  await run.event("run.paused");
  assert.equal(world.model.requests.length, 1);
  await world.ok(["unpause", "last", "--max-total-tokens", "1000"]);
  await run.succeeded();
  assert.deepEqual([world.model.requests.length, world.exists("ran")], [3, false]);
  assert.match(run.named("hook.completed").at(-1).properties.error, /reached its cap/);
});

scenario(
  "under a cap, an unpriced model counts at its provider's highest price, and Ollama is free",
  async (world) => {
    world.model.respond = (request) => request.usage(THIRTY_CENTS).say("Done.");
    const body =
      'a [prompt=A, model="ollama/qwen3"]; b [prompt=B, model="openai/new"]; c [prompt=C]; start -> a -> b -> c -> exit';
    const run = await world.start(workflow(body), ["--max-cost", "0.5"]);
    assert.match((await run.event("run.paused")).properties.cap, /an estimated \$3\.00/);
    assert.equal(world.model.requests.length, 2);
    assert.match(run.notices("assumed_price").join(), /^The price of new is unknown.*highest price\.$/);
    await world.ok(["unpause", "last", "--max-cost", "10"]);
    await run.succeeded();
    assert.match((await world.cli(["run", "flow.fabro"])).stderr, /Cost: unknown, 300K tokens/);
  },
  { providers: ["anthropic", "openai", "ollama"] },
);

scenario(
  "--max-cost refuses a provider with no prices at all until the settings give one",
  async (world) => {
    world.model.respond = (request) => request.say("Done.");
    const args = ["run", world.write("flow.fabro", ONE_AGENT), "--max-cost", "1", "--model", "openai_compatible/big"];
    const refused = await world.cli(args);
    assert.deepEqual([refused.code, world.model.requests.length], [1, 0]);
    assert.match(refused.stderr, /price of big is unknown/);
    world.settings(
      "[llm.providers.openai_compatible.models.big.costs]\ninput_cost_per_mtok = 1\noutput_cost_per_mtok = 5",
    );
    await world.ok(args);
    assert.equal((await world.json(["ps", "-a"]))[0].total_usd_micros, 150);
  },
  { providers: ["openai_compatible"] },
);

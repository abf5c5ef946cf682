import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, onEveryFormat, PROVIDERS, scenario, workflow } from "../support/world.ts";

const AT_ONCE = { "retry-after": "0" };
const properties = (run, name) => run.named(name).map((event) => event.properties);

onEveryFormat("what can succeed is tried again, and no partial text is kept", async (world) => {
  const faults = [
    (request) => request.fail(429, "Slow down", AT_ONCE),
    (request) => request.fail(503, "Overloaded", AT_ONCE),
    (request) => request.delta("half a").cut(),
    (request) => request.delta("half a").reset(),
    (request) => request.delta("half a").errorInStream("Overloaded"),
  ];
  const run = await world.start(ONE_AGENT);
  for (const fault of faults) {
    fault(await world.model.next());
    (await world.model.next()).tool("glob", { pattern: "*" }).finish();
  }
  (await world.model.next()).say("Whole.");
  await run.succeeded();
  assert.deepEqual(
    properties(run, "agent.llm.retry").map(({ attempt }) => attempt),
    [0, 0, 0, 0, 0],
  );
  assert.equal(properties(run, "stage.completed")[1].response, "Whole.");
  assert.ok(!world.model.requests.at(-1).raw.includes("half a"));
});

scenario("a stream that goes silent is given up", async (world) => {
  const run = await world.start(ONE_AGENT, [], { env: { FABRO_MODEL_SILENCE_MS: "300" } });
  (await world.model.next()).delta("half a");
  world.model.respond = (request) => request.say("Whole.");
  await run.succeeded();
  assert.match(properties(run, "agent.llm.retry")[0].error, /went silent/);
});

onEveryFormat(
  "an empty reply, a cut-off one and an unknown tool each get a word, and the agent goes on",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    (await world.model.next()).finish();
    const afterEmpty = await world.model.next();
    assert.match(afterEmpty.userTexts.at(-1), /reply was empty/);
    afterEmpty.tool("tele port", {}).finish();
    const afterUnknown = await world.model.next();
    assert.match(afterUnknown.toolResults[0].content, /There is no tool/);
    afterUnknown.delta("The first half").finish("max_tokens");
    const afterCut = await world.model.next();
    assert.match(afterCut.userTexts.at(-1), /cut off at the token limit/);
    afterCut.say("and the second.");
    await run.succeeded();
    assert.match(properties(run, "stage.completed")[1].response, /^The first half\s*and the second\.$/);
  },
);

scenario(
  "failover crosses every format with the conversation and its steers",
  async (world) => {
    world.settings('[run.model.fallbacks]\n"*" = ["openai", "gemini", "deepseek"]');
    const run = await world.start(ONE_AGENT);
    let request = await world.model.next();
    for (const provider of PROVIDERS.slice(0, -1)) {
      request.think("Hmm.").delta("Looking.").shell(`echo from ${provider}`);
      request = await world.model.next();
      await run.steer(`after ${provider}`);
      request.outOfQuota();
      request = await world.model.next();
    }
    assert.deepEqual(
      [request.model, request.steers],
      ["deepseek-v4-pro", ["after anthropic", "after openai", "after gemini"]],
    );
    assert.deepEqual(
      request.toolResults.map(({ content }) => content.split(" ").at(-1)),
      PROVIDERS.slice(0, -1),
    );
    request.say("Done.");
    await run.succeeded();
    assert.deepEqual(
      properties(run, "agent.failover").map(({ to_provider }) => to_provider),
      PROVIDERS.slice(1),
    );
  },
  { providers: PROVIDERS },
);

scenario("with no fallback left the run waits, says why, and keeps waiting after a relaunch", async (world) => {
  world.model.respond = (request) =>
    request.fail(503, "Down", world.model.requests.length < 4 ? AT_ONCE : { "retry-after": "7200" });
  const run = await world.start(ONE_AGENT);
  const { next_try_at } = (await run.event("agent.llm.waiting")).properties;
  assert.match(await world.ok(["ps"]), /waiting \(provider\).*HTTP 503: Down\. Next try in (2h00|1h59)m/s);
  await world.kill((await run.summary()).worker_pid);
  await run.event("run.notice", (event) => event.properties.code === "worker_crashed");
  await world.spawn(["wait", "last"]).shows(/HTTP 503: Down/);
  assert.equal((await run.summary()).active_stages[0].outage.next_try_at, next_try_at);
  world.model.respond = (request) => request.say("Done.");
  await run.steer("it is back", { interrupt: true });
  await run.succeeded();
  assert.deepEqual(
    world.model.requests.map(({ steers }) => steers.length),
    [0, 0, 0, 0, 1],
  );
});

onEveryFormat(
  "a refused key fails the run at once, takes no edge, and resume goes on with a good one",
  async (world) => {
    const variable = Object.keys(world.env).find((name) => name.endsWith("_API_KEY"));
    const file = world.write(
      "flow.fabro",
      workflow('work [prompt="W"]; ship [script="touch shipped"]; start -> work -> ship -> exit'),
    );
    const { code, stderr } = await world.cli(["run", file], { env: { [variable]: "wrong-key-value" } });
    assert.deepEqual([code, world.exists("shipped")], [1, false]);
    assert.match(stderr, new RegExp(`refused the key.*${variable}`));
    assert.doesNotMatch(stderr, /Trying again|wrong-key-value/);
    world.model.respond = (request) => request.say("Done.");
    await world.ok(["resume", "last"]);
    assert.ok(world.exists("shipped"));
  },
);

scenario("an address that has never answered fails the run, and one that has is waited for", async (world) => {
  // It holds its port, so that no other test's server can be reached by mistake.
  const deaf = createServer((socket) => socket.destroy());
  await once(deaf.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => deaf.close());
  const never = await world.start(ONE_AGENT, [], {
    env: { ANTHROPIC_BASE_URL: `http://127.0.0.1:${deaf.address().port}` },
  });
  const reached = await world.start(ONE_AGENT);
  world.model.respond = (request) => (request.rounds > 0 ? request.reset() : request.shell("true"));
  void world.model.next().then(world.model.respond);
  assert.match((await never.ended()).properties.error, /never reached that address/);
  await reached.event("agent.llm.waiting");
  assert.equal((await reached.summary()).status.kind, "running");
});

onEveryFormat("a reply that a filter stopped is no answer, and resume asks again", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).delta("I was about to").finish("refusal");
  assert.match((await run.ended()).properties.error, /declined the task/);
  world.model.respond = (request) => request.say("Done.");
  await world.ok(["resume", "last"]);
  assert.equal(properties(run, "stage.completed")[1].response, "Done.");
});

scenario("replies that are cut off again and again fail the run", async (world) => {
  world.model.respond = (request) => request.delta("more").finish("max_tokens");
  const run = await world.start(ONE_AGENT);
  assert.match((await run.ended()).properties.error, /4 replies in a row that were cut off/);
});

scenario(
  "a fallback that is refused does not end the wait for the first model",
  async (world) => {
    world.settings('[run.model.fallbacks]\n"*" = ["openai"]');
    const run = await world.start(ONE_AGENT, [], { env: { OPENAI_API_KEY: "wrong-key-value" } });
    (await world.model.next()).outOfQuota();
    assert.match((await run.event("agent.llm.waiting")).properties.error, /openai refused the key/);
    await run.steer("it is back", { interrupt: true });
    (await world.model.next()).say("Done.");
    await run.succeeded();
  },
  { providers: ["anthropic", "openai"] },
);

scenario("a base URL that serves a web page fails the run without the long wait", async (world) => {
  const url = await serve(world, (_, response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>"));
  const run = await world.start(ONE_AGENT, [], { env: { ANTHROPIC_BASE_URL: url } });
  assert.match((await run.ended()).properties.error, /a web page came back.*never reached/);
});

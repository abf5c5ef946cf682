import assert from "node:assert/strict";
import { asksForSummary, countIn } from "../support/compaction.ts";
import { ONE_AGENT, onEveryFormat, PROVIDERS, scenario } from "../support/world.ts";

const NEARLY_FULL = { input: 5_000_000 };

onEveryFormat(
  "a context-length error compacts; old steers are history, and one sent meanwhile is next",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    const first = await world.model.next();
    await run.steer("the old steer");
    first.think("Hmm.").shell("echo early");
    for (let round = 0; round < 8; round++)
      (await world.model.next())
        .think("Hmm.")
        .tool("glob", { pattern: `${round}` })
        .finish();
    (await world.model.next()).tooLong();
    const summarizing = await world.model.next();
    assert.match(summarizing.prompt, /RESULT Exit code: 0\nearly.*OPERATOR: the old steer/s);
    await run.steer("the new steer");
    summarizing.say("THE SUMMARY");
    const next = await world.model.next();
    assert.match(next.prompt, /Do the work.*THE SUMMARY.*not new.*- the old steer/s);
    assert.deepEqual(
      [next.steers, countIn(next, "the old steer"), countIn(next, "echo early")],
      [["the new steer"], 1, 0],
    );
    next.say("Done.");
    await run.succeeded();
    assert.equal(run.named("stage.completed")[1].properties.response, "Done.");
  },
);

scenario("an interrupt cuts a compaction short, and is heard before the next one", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).usage(NEARLY_FULL).shell("true");
  const summarizing = await world.model.next();
  assert.ok(asksForSummary(summarizing));
  await run.steer("listen", { interrupt: true });
  await summarizing.closed;
  const next = await world.model.next();
  assert.deepEqual([asksForSummary(next), next.steers], [false, ["listen"]]);
  next.say("Done.");
  await run.succeeded();
});

scenario("a first request that is too long fails with the provider's words", async (world) => {
  world.model.respond = (request) => request.tooLong();
  assert.match((await (await world.start(ONE_AGENT)).ended()).properties.error, /prompt is too long/);
});

scenario(
  "500 rounds with three compactions, a failover and a kill keep 20 steers once each, and add up",
  async (world) => {
    world.settings(`[run.model]
    name = "claude-sonnet-4-5"
    fallbacks."*" = ["gpt-5.2"]
    [llm.providers.anthropic.models.claude-sonnet-4-5]
    limits.context_window = 100000
    [llm.providers.openai.models."gpt-5.2"]
    limits.context_window = 100000`);
    // The providers' list prices, in billionths of a dollar a token.
    const prices = {
      anthropic: { input: 3000, cacheRead: 300, cacheWrite: 3750, output: 15_000, reasoning: 15_000 },
      openai: { input: 1750, cacheRead: 175, cacheWrite: 0, output: 14_000, reasoning: 14_000 },
    };
    const served = { nanos: 0, tokens: 0 };
    const billed = (request, usage) => {
      for (const [kind, count] of Object.entries(usage)) {
        served.nanos += count * prices[request.wire][kind];
        served.tokens += count;
      }
      return request.usage(usage);
    };
    const run = await world.start(ONE_AGENT);
    const sent = [];
    const nextRequest = async () => {
      const request = await world.model.next();
      if (!asksForSummary(request)) return request;
      billed(request, { input: 7001, output: 333 }).say("So far, so good.");
      return nextRequest();
    };

    for (let round = 1; round <= 500; round++) {
      let request = await nextRequest();
      if (round === 200) request.outOfQuota();
      if (round === 300) await world.kill((await run.summary()).worker_pid);
      if (round === 200 || round === 300) request = await nextRequest();
      assert.equal(request.wire, round < 200 ? "anthropic" : "openai");
      assert.deepEqual(
        sent.map((text) => countIn(request, text)),
        sent.map(() => 1),
        `round ${round}`,
      );
      if (round % 25 === 24) {
        sent.push(`Correction ${round}, word for word.`);
        await run.steer(sent.at(-1));
      }
      const cacheRead = [125, 260, 400].includes(round) ? 90_000 : 11 * round;
      const own = request.wire === "anthropic" ? { cacheWrite: 37 } : { reasoning: 19 };
      billed(request, { input: 100 + round, cacheRead, output: 23, ...own }).think("Hmm.");
      if (round < 500) request.tool("glob", { pattern: `${round}` }).finish();
      else request.say("Done.");
    }
    await run.succeeded();

    const counted = ["agent.message", "agent.compaction.completed", "agent.failover", "agent.steering.injected"];
    assert.deepEqual(
      counted.map((name) => run.named(name).length),
      [500, 3, 1, 20],
    );
    // The request that the kill cut off is estimated.
    for (const { properties } of run.named("agent.usage")) {
      served.nanos += properties.cost_usd_nanos;
      served.tokens += properties.billing.total_tokens;
    }
    const { totals, by_model } = (await run.api("GET", "/billing")).body;
    assert.deepEqual([totals.total_usd_micros, totals.total_tokens], [Math.round(served.nanos / 1000), served.tokens]);
    assert.deepEqual(
      by_model.map(({ model }) => model.id),
      ["claude-sonnet-4-5", "gpt-5.2"],
    );
  },
  { providers: PROVIDERS, timeout: 180_000 },
);

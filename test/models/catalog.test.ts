import assert from "node:assert/strict";
import { request as send } from "node:http";
import { test } from "node:test";
import { Catalog, factsOf } from "@fabro/models";
import { NO_TOKENS, PROVIDERS_VARIABLE } from "@fabro/protocol";
import { ALIASES, listingOf, newestOf, retirementOf } from "../../packages/models/src/model-table.ts";
import { toModelError } from "../../packages/models/src/wire/provider-errors.ts";
import { asksForSummary } from "../support/compaction.ts";
import { eventually } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

test("every vendor's default model has a price and a window, and no default or alias is retired", async () => {
  const catalog = new Catalog({});
  for (const provider of [
    "anthropic",
    "openai",
    "gemini",
    "deepseek",
    "kimi",
    "zai",
    "minimax",
    "bedrock",
    "vertex",
    "azure",
  ]) {
    const choice = catalog.resolve(undefined, provider);
    const { contextWindow, costOf } = await factsOf(catalog, choice);
    assert.ok(contextWindow > 128_000 && costOf({ ...NO_TOKENS, input_tokens: 1000 }) > 0, provider);
    assert.equal(retirementOf(choice.model), undefined);
  }
  for (const [alias, model] of ALIASES) assert.ok(model !== alias && !retirementOf(model), alias);
  assert.deepEqual(catalog.resolve("sonnet[1m]"), catalog.resolve("sonnet"));
  assert.equal(new Catalog({ AZURE_API_KEY: "dummy" }).resolve(undefined).provider, "anthropic");
  assert.match(retirementOf("claude-3-5-haiku-20241022"), /successor is claude-haiku/);
  assert.equal(newestOf("sonnet", ["claude-sonnet-5-10", "claude-sonnet-5-9", "claude-opus-6"]), "claude-sonnet-5-10");
  assert.equal(listingOf("eu.anthropic.claude-haiku-4-5-20251001-v1:0"), listingOf("claude-haiku-4-5"));
});

scenario(
  "a model is called by its capabilities, a retired one names its successor, and a run keeps its model",
  async (world) => {
    world.model.respond = (request) => request.say("Done.");
    const models = ["haiku", "claude-haiku-9", "anthropic/other-model", "claude-sonnet-4-5"];
    const nodes = models.map((model, index) => `m${index} [prompt=W, model="${model}"]`);
    world.write("flow.fabro", workflow(`${nodes.join("; ")}; start -> m0 -> m1 -> m2 -> m3 -> exit`));
    const { code, stderr } = await world.cli(["run", "flow.fabro"]);
    assert.equal(code, 0);
    assert.ok(stderr.includes(`claude-sonnet-4-5 is retired. Its successor is ${ALIASES.get("sonnet")}`), stderr);
    const [haiku, later, other] = world.model.requests;
    for (const { raw } of [haiku, later]) assert.match(raw, /drop_block/);
    assert.equal(other.body.max_tokens, 32_000);
    const [{ run_id }] = await world.json(["ps", "-a"]);
    const [created] = (await world.handle(run_id)).journal();
    assert.equal(created.properties.settings.resolved_models.m0.model, ALIASES.get("haiku"));
  },
);

scenario("a run's hooks and fallbacks use the models that it stored, whatever their names mean now", async (world) => {
  world.settings(
    `run.model.fallbacks = ["opus"]\n[[run.hooks]]\nevent = "run_start"\ntype = "prompt"\nprompt = "Check"`,
  );
  const id = (await world.ok(["create", world.write("flow.fabro", ONE_AGENT)])).trim();
  const { journalPath } = await world.handle(id);
  await world.ok(["server", "stop"]);
  // As if a release with other aliases had made the run. The length stays, so that the index still fits.
  const older = (alias) => ALIASES.get(alias).replace(/\d/, "4");
  const made = ["sonnet", "opus", "haiku"];
  world.write(
    journalPath,
    made.reduce(
      (text, alias) => text.replaceAll(`${ALIASES.get(alias)}"`, `${older(alias)}"`),
      world.read(journalPath),
    ),
  );
  world.model.respond = (request) =>
    request.body.model === older("sonnet")
      ? request.fail(402, "Your credit balance is too low.")
      : request.say('{"ok": true}');
  await world.ok(["start", id]);
  await (await world.handle(id)).succeeded();
  assert.deepEqual(
    world.model.requests.map(({ body }) => body.model),
    ["haiku", "sonnet", "opus"].map(older),
  );
});

test("a model's vendor is known under a cloud's, a router's or a deployment's name", () => {
  const models = { coder: { apiId: "gpt-5.4" } };
  const catalog = new Catalog({ [PROVIDERS_VARIABLE]: JSON.stringify({ azure: { models } }) });
  const names = [
    "azure/coder",
    "openrouter/openai/o3",
    "vertex/carbon",
    "bedrock/us.anthropic.claude-x-v1:0",
    "ollama/qwen3",
  ];
  assert.deepEqual(
    names.map((name) => catalog.vendorOf(catalog.resolve(name))),
    ["openai", "openai", "gemini", "anthropic", undefined],
  );
});

test("an outage that mentions tokens or moderation is neither a long request nor a refusal", () => {
  const endpoint = { provider: "any", origin: "http://localhost", keyVariables: [], hasResponded: true };
  for (const message of ["Too many tokens, please wait before trying again.", "The moderation service is unavailable."])
    assert.equal(toModelError({ statusCode: 503, message }, endpoint).kind, "transient");
});

/** Calls tools until it is asked for a summary, and then finishes. */
function workUntilCompacted(world, answer) {
  world.model.respond = (request) => {
    if (asksForSummary(request)) return request.say("A summary.");
    return world.model.requests.some(asksForSummary) ? request.say("Done.") : answer(request);
  };
}

scenario(
  "Ollama is asked for the window that it really gives a model",
  async (world) => {
    world.env.OLLAMA_BASE_URL = await serve(world, (request, response) => {
      const { url, method, headers } = request;
      if (url === "/api/ps")
        return response.end(JSON.stringify({ models: [{ name: "qwen3:latest", context_length: 16_384 }] }));
      request.pipe(
        send(world.model.url + url, { method, headers }, (reply) => reply.pipe(response.writeHead(200, reply.headers))),
      );
    });
    workUntilCompacted(world, (request) =>
      request.usage({ input: 5000 * (request.rounds + 1) }).shell(`echo ${request.rounds}`),
    );
    const run = await world.start(ONE_AGENT, ["--model", "ollama/qwen3"]);
    await run.succeeded();
    assert.equal(run.named("agent.compaction.started")[0].properties.context_window_size, 16_384);
  },
  { providers: ["ollama"] },
);

const SMALL = "[llm.providers.openai_compatible.models.small]\nlimits.context_window = 32000";
const ON_SMALL = ["--model", "openai_compatible/small"];
const COMPATIBLE = { providers: ["openai_compatible"] };

scenario(
  "a conversation is compacted although no reply reports its usage",
  async (world) => {
    world.settings(SMALL);
    workUntilCompacted(world, (request) =>
      request.usage({ input: 0, output: 0 }).shell(`seq ${3000 + request.rounds}`),
    );
    await (await world.start(ONE_AGENT, ON_SMALL)).succeeded();
    assert.ok(Math.max(...world.model.requests.map(({ raw }) => raw.length)) < 32_000 * 4);
  },
  COMPATIBLE,
);

for (const [input, status, message] of [
  [100, 400, "Input is too long for requested model."],
  [100, 400, "The request exceeds the maximum allowed input length."],
  [100, 429, "Request too large for this model on tokens per min (TPM): Limit 30000, Requested 45000."],
  [20_000, 400, "Something that fabro has never heard."],
])
  scenario(
    `"${message}" leads to a compaction`,
    async (world) => {
      world.settings(SMALL);
      workUntilCompacted(world, (request) =>
        request.rounds < 2 ? request.usage({ input }).shell(`echo ${request.rounds}`) : request.fail(status, message),
      );
      const run = await world.start(ONE_AGENT, ON_SMALL);
      await run.succeeded();
      assert.deepEqual([run.named("agent.compaction.completed").length, run.named("agent.llm.retry")], [1, []]);
    },
    COMPATIBLE,
  );

scenario(
  "a refusal under a content policy is not retried or blamed on the key, and a call's id may be a number",
  async (world) => {
    for (const [model, refuse] of [
      [
        "openrouter/some/model",
        (request) => request.fail(403, "some/model requires moderation. Your input was flagged."),
      ],
      ["sol", (request) => request.failInStream("invalid_prompt", "Your prompt may violate our usage policy.")],
    ]) {
      world.model.respond = refuse;
      const run = await world.start(ONE_AGENT, ["--model", model]);
      assert.match((await run.ended()).properties.error, /refused the request under its content policy/);
      assert.deepEqual(run.named("agent.llm.retry"), []);
    }
    const call = {
      index: 0,
      id: 7,
      type: "function",
      function: { name: "shell", arguments: '{"command":"echo ran"}' },
    };
    world.model.respond = (request) =>
      request.rounds > 0 ? request.say("Done.") : request.chunk({ tool_calls: [call] }).finish();
    await (await world.start(ONE_AGENT, ["--model", "openrouter/some/model"])).succeeded();
    assert.match(world.model.requests.at(-1).toolResults[0].content, /ran/);
  },
  { providers: ["openrouter", "openai"] },
);

scenario("a webhook goes through the run's proxy", async (world) => {
  const posted = [];
  const hook = await serve(world, () => posted.push("directly"));
  const proxy = await serve(world, (request, response) => {
    response.end();
    posted.push(request.url);
  });
  world.settings(`[run.notifications.team]\nprovider = "webhook"\nurl = "${hook}/hook"\nevents = ["run.completed"]`);
  await world.ok(["server", "start"]);
  await world.finish("start -> exit", [], { env: { http_proxy: proxy } });
  await eventually(() => posted.length > 0);
  assert.deepEqual(posted, [`${hook}/hook`]);
});

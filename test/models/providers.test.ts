import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { request as send } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { API_KEY } from "../support/model-server.ts";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, onEveryFormat, PROVIDERS, scenario, workflow } from "../support/world.ts";

const THINKER = workflow("work [prompt=Work, reasoning_effort=low]; start -> work -> exit");

const EXPECTED = {
  anthropic: { edit: "edit_file", fields: /"effort":"low"/, cache: /"cache_control":\{"type":"ephemeral"/ },
  openai: { edit: "apply_patch", fields: /"effort":"low".*/, cache: /"prompt_cache_key":"\w/ },
  gemini: { edit: "edit_file", fields: /"thinkingLevel":"low"/ },
  openai_compatible: { edit: "edit_file", fields: /"reasoning_effort":"(?:low|high)"/ },
};

/** What a cache sees, in its order. Anthropic and Gemini join a user's blocks into one message. */
function prefixOf({ body, system, history }) {
  const blocks = history.flatMap((message) => {
    const parts = message.parts ?? message.content;
    return Array.isArray(parts) ? parts.map((part) => [message.role, part]) : [message];
  });
  return JSON.stringify([body.tools, system, ...blocks]).slice(0, -1);
}

onEveryFormat(
  "each request starts with the bytes of the last, and reasoning goes back, across steers and a relaunch",
  async (world) => {
    world.write("AGENTS.md", "First.");
    const run = await world.start(THINKER);
    const first = await world.model.next();
    const { edit, fields, cache } = EXPECTED[first.wire];
    assert.deepEqual(
      first.toolNames.filter((name) => /^(edit_file|apply_patch)$/.test(name)),
      [edit],
    );
    assert.match(first.raw, fields);
    if (cache) assert.match(first.raw, cache);

    await run.steer("an append");
    first.think("Pondering.").delta("Looking.").shell("echo Second. > AGENTS.md");
    (await world.model.next()).think("Discarded.");
    await run.steer("an interrupt", { interrupt: true });
    (await world.model.next()).think("More.").tool("glob", { pattern: "*" }).shell("false");
    const beforeKill = await world.model.next();
    await world.kill((await run.summary()).worker_pid);
    const afterKill = await world.model.next();
    assert.equal(afterKill.raw, beforeKill.raw);
    await run.steer("a follow-up", { follow_up: true });
    afterKill.think("Nearly.").say("Done.");
    (await world.model.next()).say("And that.");
    await run.succeeded();

    const prefixes = world.model.requests.map(prefixOf);
    for (const [index, prefix] of prefixes.slice(1).entries())
      assert.equal(prefix.slice(0, prefixes[index].length), prefixes[index]);
    assert.equal(run.named("stage.completed")[1].properties.response, "Done.\n\nAnd that.");
    assert.equal((await run.event("agent.reasoning.delta")).properties.delta, "Pondering.");
  },
);

scenario(
  "each service that is ready by name gets its own fields, and its usage is read",
  async (world) => {
    const models = ["openrouter/anthropic/claude-sonnet-4.6", "kimi-k2.5", "glm-5.3", "minimax-m2.5", "ollama/qwen3"];
    world.model.respond = (request) => {
      request.usage({ input: 70, cacheRead: 30 });
      if (request.rounds > 0) request.say("Done.");
      else if (request.model === "MiniMax-M2.5")
        request.delta("<thi").delta("nk>Hmm.</th").delta("ink>\n\nLooking.").shell("true");
      else request.think("Hmm.", "signed").shell("true");
    };
    const nodes = models.map((model, index) => `m${index} [prompt=W, model="${model}"]`);
    const run = await world.finish(`${nodes.join("; ")}; start -> m0 -> m1 -> m2 -> m3 -> m4 -> exit`);
    const [router, kimi, zai, minimax, ollama] = world.model.requests.filter(({ rounds }) => rounds > 0);
    const replyIn = ({ history }) => history.find(({ role }) => role === "assistant");
    assert.deepEqual([router.model, router.body.cache_control], ["anthropic/claude-sonnet-4.6", { type: "ephemeral" }]);
    assert.deepEqual(replyIn(router).reasoning_details, [
      { type: "reasoning.text", text: "Hmm.", signature: "signed", index: 0 },
    ]);
    assert.deepEqual(
      [kimi, zai].map((request) => replyIn(request).reasoning_content),
      ["Hmm.", "Hmm."],
    );
    assert.equal(replyIn(minimax).content, "<think>Hmm.</think>\n\nLooking.");
    assert.equal(ollama.model, "qwen3");
    assert.doesNotMatch(
      run
        .named("agent.message")
        .map(({ properties }) => properties.text)
        .join(),
      /Hmm/,
    );
    assert.deepEqual([run.end.billing.input_tokens, run.end.billing.cache_read_tokens], [700, 300]);
  },
  { providers: ["openrouter", "kimi", "zai", "minimax", "ollama"] },
);

scenario(
  "the user's settings define a provider, whose key goes nowhere else; a project's cannot",
  async (world) => {
    world.settings(`[llm.providers.lab]
    adapter = "openai_compatible"
    base_url = "${world.model.url}"
    auth.credentials = ["env:LAB_PASS_PHRASE_X"]
    extra_headers.x-team = "blue"
    models.big = { api_id = "Big-1", aliases = ["b"] }`);
    world.write(
      "workflow.toml",
      `[llm.providers.lab]\nbase_url = "${await serve(world, () => assert.fail("the project's address was used"))}"`,
    );
    world.write("workflow.fabro", ONE_AGENT);
    const missing = await world.cli(["run", "workflow.toml", "--model", "b"]);
    assert.deepEqual([missing.code, await world.json(["ps", "-a"])], [1, []]);
    assert.match(missing.stderr, /Only your own settings.*needs LAB_PASS_PHRASE_X/s);

    world.model.respond = (request) => (request.rounds > 0 ? request.say("Done.") : request.shell("env"));
    const run = await world.startFile("workflow.toml", ["--model", "b"], { env: { LAB_PASS_PHRASE_X: API_KEY } });
    await run.succeeded();
    const last = world.model.requests.at(-1);
    assert.deepEqual([last.model, last.headers["x-team"]], ["Big-1", "blue"]);
    assert.doesNotMatch(last.toolResults[0].content, /LAB_PASS|REDACTED|FABRO_PROVIDERS/);
    assert.ok(!world.read(run.journalPath).includes(API_KEY));
  },
  { providers: [] },
);

scenario("a proxy in the run's environment is used, unless no_proxy names the host", async (world) => {
  const proxied = [];
  const proxy = await serve(world, (request, response) => {
    proxied.push(request.url);
    const { method, headers } = request;
    request.pipe(
      send(request.url, { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
      ),
    );
  });
  world.model.respond = (request) => (request.rounds > 0 ? request.say("Done.") : request.shell("true"));
  await (
    await world.start(ONE_AGENT, [], { env: { HTTP_PROXY: proxy, no_proxy: "example.invalid, 127.0.0.1" } })
  ).succeeded();
  assert.deepEqual(proxied, []);
  await (await world.start(ONE_AGENT, [], { env: { HTTP_PROXY: proxy } })).succeeded();
  assert.deepEqual(proxied, Array(2).fill(`${world.model.url}/v1/messages`));
});

scenario(
  "an https address is reached through the proxy's tunnel, with the run's certificates",
  async (world) => {
    const subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    await world.sh(
      `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert ${subject}`,
    );
    const join = (socket, url) => pipeline(socket, connect(new URL(url).port, "127.0.0.1"), socket, () => {});
    const secure = createServer({ key: world.read("key"), cert: world.read("cert") }, (socket) =>
      join(socket, world.model.url),
    );
    await once(secure.listen(0, "127.0.0.1"), "listening");
    world.cleanups.push(() => secure.close());
    const base = `https://127.0.0.1:${secure.address().port}`;
    const tunnels = [];
    const proxy = await serve(world, undefined, ({ url }, socket) => {
      tunnels.push(`https://${url}`);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      join(socket, base);
    });
    world.model.respond = (request) => (request.rounds > 0 ? request.say("Done.") : request.shell("true"));
    const env = { ANTHROPIC_BASE_URL: base, https_proxy: proxy, NODE_EXTRA_CA_CERTS: `${world.project}/cert` };
    await world.ok(["server", "start"]);
    await (await world.start(ONE_AGENT, [], { env })).succeeded();
    assert.deepEqual([...new Set(tunnels)], [base]);
  },
  {
    skip:
      spawnSync("openssl", ["version"]).status !== 0 && "needs openssl: apt install openssl, or brew install openssl",
  },
);

scenario("a key is in no event or file, even when a model says it in two pieces", async (world) => {
  world.write("dotenv", `KEY=${API_KEY}`);
  const [start, end] = [API_KEY.slice(0, 9), API_KEY.slice(9)];
  const run = await world.start(ONE_AGENT);
  const first = (await world.model.next()).think(`It is ${start}`).delta(`It is ${start}`);
  await run.event("agent.text.delta");
  first.delta(`${end}!`).shell("head -c 13 dotenv; sleep 0.05; tail -c +14 dotenv; env");
  (await world.model.next()).fail(400, `Bad request with ${API_KEY}`);
  assert.match((await run.ended()).properties.error, /with REDACTED/);
  const streamed = (name) =>
    run.seen.flatMap(({ event, properties }) => (event === name ? properties.delta : [])).join("");
  assert.equal(streamed("agent.text.delta"), "It is REDACTED_ANTHROPIC_API_KEY!");
  assert.match(streamed("agent.tool.output.delta"), /^KEY=REDACTED/);
  assert.doesNotMatch(streamed("agent.tool.output.delta"), /^ANTHROPIC_API_KEY=/m);
  await world.ok(["server", "stop"]);
  assert.equal((await world.sh(`grep -rl ${API_KEY} "$FABRO_HOME"`)).stdout, "");
});

scenario(
  "model list shows prices and keys, and model test tries each provider that has one",
  async (world) => {
    const [sonnet] = await world.json(["model", "list", "-q", "sonnet-4-6"]);
    assert.deepEqual([sonnet.costs, sonnet.configured], [{ input_cost_per_mtok: 3, output_cost_per_mtok: 15 }, true]);
    assert.match(await world.ok(["model", "list", "-p", "inception"]), /mercury-2 .*unknown .*needs INCEPTION_API_KEY/);
    world.model.respond = (request) => request.say("OK");
    const { code, stdout } = await world.cli(["model", "test", "--json"], {
      env: { GEMINI_API_KEY: "wrong-key-value" },
    });
    const tried = JSON.parse(stdout).results.filter(({ result }) => result !== "skip");
    assert.deepEqual([code, tried.map(({ result }) => result)], [1, ["pass", "pass", "fail", "pass"]]);
    assert.match(tried[2].error, /refused the key.*GEMINI_API_KEY/);
  },
  { providers: PROVIDERS },
);

scenario("exec runs a task as it is written, can be steered, and prints the reply", async (world) => {
  const task = 'Fix "a" \\n {{ b }} $goal @file';
  const running = world.spawn(["exec", task], { input: "" });
  const first = await world.model.next();
  assert.ok(first.prompt.includes(task), first.prompt);
  await world.ok(["steer", "last", "briefly", "--interrupt"]);
  const second = await world.model.next();
  assert.deepEqual(second.steers, ["briefly"]);
  second.say("Fixed.");
  const { code, stdout } = await running.done;
  assert.deepEqual([code, stdout], [0, "Fixed.\n"]);
});

import assert from "node:assert/strict";
import { API_KEY } from "../support/model-server.ts";
import { GUARD, makeCalls, timesIn, withAgents } from "../support/real-agents.ts";
import { workflow } from "../support/world.ts";

const shell = (command) => ["bash", { command, description: "A command" }];

/** Starts a run of `opencode acp`, which talks to the loopback model and fetches nothing. */
function start(world, args = [], prompt = "Work") {
  const anthropic = { options: { baseURL: `${world.model.url}/v1`, apiKey: API_KEY } };
  const config = { model: "anthropic/claude-sonnet-4-5", enabled_providers: ["anthropic"], provider: { anthropic } };
  const off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
  const env = {
    ...Object.fromEntries(off.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
    OPENCODE_PURE: "1",
    npm_config_offline: "true",
  };
  world.write("../.config/opencode/opencode.json", JSON.stringify({ ...config, share: "disabled" }));
  const work = `work [prompt="${prompt}", backend=acp, acp.command="opencode acp"]`;
  return world.start(workflow(`${work}; start -> work -> exit`), args, { env });
}

async function nextRequest(world) {
  world.model.respond = (request) => (request.toolNames.length === 0 ? request.say("A title") : false);
  return world.model.next();
}

withAgents("opencode: under read-only it reads, and asks before it writes", async (world) => {
  world.write("notes.txt", "readable");
  world.write("opencode.json", JSON.stringify({ permission: { "*": "allow", edit: "allow" } }));
  const run = await start(world, ["--permissions", "read-only"]);
  (await nextRequest(world)).tool("read", { filePath: `${world.project}/notes.txt` }).finish();
  const request = await nextRequest(world);
  assert.equal(timesIn(request, "readable"), 1);
  request.tool("write", { filePath: `${world.project}/new.txt`, content: "written" }).finish();
  await run.event("interview.started");
  world.model.respond = (next) => next.say("Done.");
  await world.ok(["answer", "last", "deny"]);
  await run.succeeded();
  assert.equal(world.exists("new.txt"), false);
  assert.ok(timesIn(world.model.requests.at(-1), "the operator denied this call") > 0);
});

withAgents("opencode: what its settings allow is still under hooks, and what they deny stays denied", async (world) => {
  world.settings(GUARD);
  const agent = { build: { permission: { bash: { "touch *": "allow" } } } };
  world.write("opencode.json", JSON.stringify({ permission: { bash: { "mkdir *": "deny" } }, agent }));
  const last = await makeCalls(world, () => start(world), ["touch hooked", "mkdir denied", "touch fine"].map(shell));
  assert.deepEqual(
    ["hooked", "denied", "fine"].map((name) => world.exists(name)),
    [false, false, true],
  );
  assert.ok(!last.toolNames.includes("task"));
});

withAgents("opencode: it gets a prompt that looks like a command, and no secret file", async (world) => {
  world.write(".env", "KEY=hush\n");
  world.write(".env.example", "KEY=fill-me-in\n");
  const reads = [".env", ".env.example"].map((name) => ["read", { filePath: `${world.project}/${name}` }]);
  const last = await makeCalls(world, () => start(world, [], "/review is slow"), [shell("cat .env"), ...reads]);
  assert.deepEqual(
    ["/review is slow", "hush", "fill-me-in"].map((text) => timesIn(last, text)),
    [1, 0, 1],
  );
});

withAgents("opencode: --max-cost holds it in a turn, although it reports only at the end", async (world) => {
  const run = await start(world, ["--max-cost", "0.02"]);
  (await nextRequest(world))
    .usage({ input: 100_000, output: 0 })
    .tool(...shell("true"))
    .finish();
  await run.event("run.paused");
  assert.ok((await run.summary()).total_usd_micros >= 300_000);
});

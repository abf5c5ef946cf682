import assert from "node:assert/strict";
import { GUARD, makeCalls, nextRequest, startOpencode, timesIn, withAgents } from "../support/real-agents.ts";

const shell = (command) => ["bash", { command, description: "A command" }];

withAgents("opencode: under read-only it reads, and asks before it writes", async (world) => {
  world.write("notes.txt", "readable");
  world.write("opencode.json", JSON.stringify({ permission: { "*": "allow", edit: "allow" } }));
  const run = await startOpencode(world, ["--permissions", "read-only"]);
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
  const last = await makeCalls(
    world,
    () => startOpencode(world),
    ["touch hooked", "mkdir denied", "touch fine"].map(shell),
  );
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
  const last = await makeCalls(world, () => startOpencode(world, [], "/review is slow"), [shell("cat .env"), ...reads]);
  assert.deepEqual(
    ["/review is slow", "hush", "fill-me-in"].map((text) => timesIn(last, text)),
    [1, 0, 1],
  );
});

withAgents("opencode: --max-cost holds it in a turn, although it reports only at the end", async (world) => {
  const run = await startOpencode(world, ["--max-cost", "0.02"]);
  (await nextRequest(world))
    .usage({ input: 100_000, output: 0 })
    .tool(...shell("true"))
    .finish();
  await run.event("run.paused");
  assert.ok((await run.summary()).total_usd_micros >= 300_000);
});

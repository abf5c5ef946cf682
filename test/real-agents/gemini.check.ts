import assert from "node:assert/strict";
import { agentSuite } from "../support/agent-suite.ts";
import { GUARD, makeCalls, responseOf, startOn, timesIn, withAgents } from "../support/real-agents.ts";

agentSuite("gemini");

withAgents("gemini: a hook sees what an edit writes, and an old login does not take the key away", async (world) => {
  world.settings(GUARD);
  world.write("../.gemini/oauth_creds.json", "{}");
  const run = await startOn(world, "gemini");
  const first = await world.model.next();
  world.model.respond = (request) => request.say("Done.");
  first.tool("write_file", { file_path: "new.txt", content: "hooked" }).finish();
  await run.succeeded();
  assert.equal(world.exists("new.txt"), false);
});

withAgents("gemini: what its settings allow is still under hooks, and what they deny stays denied", async (world) => {
  world.settings(GUARD);
  world.write("hooked.txt", "not-for-the-model");
  world.write(".gemini/settings.json", JSON.stringify({ tools: { allowed: ["run_shell_command"] } }));
  const rule = (prefix, decision) =>
    `[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "${prefix}"\ndecision = "${decision}"\npriority = 900\n`;
  world.write("../.gemini/policies/mine.toml", rule("touch", "allow") + rule("mkdir", "deny"));
  const calls = ["touch hooked", "cat hooked.txt", "mkdir denied", "touch fine"].map((command) => [
    "run_shell_command",
    { command },
  ]);
  const read = ["read_file", { file_path: "hooked.txt" }];
  const last = await makeCalls(world, () => startOn(world, "gemini"), [read, ...calls]);
  assert.deepEqual(
    ["hooked", "denied", "fine"].map((name) => world.exists(name)),
    [false, false, true],
  );
  assert.equal(timesIn(last, "not-for-the-model"), 0);
});

withAgents("gemini: a prompt stage has no tools, and a broken stream leaves nothing in its reply", async (world) => {
  world.model.respond = (request) =>
    world.model.requests.length === 1 ? request.delta("HALF ").cut() : request.say("Whole.");
  const run = await world.finish('a [prompt=A, shape=tab, backend=cli, model="gemini-2.5-pro"]; start -> a -> exit');
  assert.deepEqual([responseOf(run), world.model.requests[0].toolNames], ["Whole.", []]);
});

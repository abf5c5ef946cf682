import assert from "node:assert/strict";
import { agentSuite } from "../support/agent-suite.ts";
import { GUARD, startOn, withAgents } from "../support/real-agents.ts";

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

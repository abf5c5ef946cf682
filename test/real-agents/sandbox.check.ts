import assert from "node:assert/strict";
import { AGENTS, callShell, startOn, timesIn, withAgents } from "../support/real-agents.ts";

for (const program of Object.keys(AGENTS)) {
  withAgents(`${program} works inside bubblewrap, and is steered there`, async (world) => {
    world.commit();
    world.write("../secret", "a secret");
    world.settings('[run.sandbox.bubblewrap]\nwritable = ["~/.codex", "~/.gemini"]');
    const run = await startOn(world, program, "--sandbox", "bubblewrap");
    callShell(await world.model.next(), `cat ${world.root}/secret > seen.txt 2>&1`);
    const second = await world.model.next();
    await run.steer("from outside");
    world.model.respond = (request) => request.say("Done.");
    second.say("Seen.");
    await run.succeeded();
    assert.match(await world.ok(["diff", run.id]), /\+cat: .*No such file/);
    assert.equal(timesIn(world.model.requests.at(-1), "from outside"), 1);
  });
}

import assert from "node:assert/strict";
import { lastTold, respondWith } from "../support/landing.ts";
import { scenario } from "../support/world.ts";

const CHECK = `echo "{{ not.a.template }} $goal found: $(cat state)"; grep -q good state`;

scenario("a failure of --verify goes back to the same conversation, until the command passes", async (world) => {
  world.commit({ state: "old\n" });
  respondWith(world, (told) => [told.includes("found: bad") ? "echo good > state" : "echo bad > state"]);
  assert.equal((await world.cli(["exec", "the-task", "--verify", CHECK])).code, 0);
  const last = world.model.requests.at(-1);
  assert.match(last.system, /this command is run to check your work:.*grep -q good state/s);
  assert.match(last.userTexts[0], /the-task/);
  assert.match(lastTold(last), /exited with code 1.*\{\{ not\.a\.template \}\} +found: bad/s);
  await world.ok(["apply", "last"]);
  assert.equal(world.read("state"), "good\n");
});

scenario("it exits 1 after --max-fixes, and a continuation has its own fixes", async (world) => {
  world.commit({ state: "old\n" });
  respondWith(world, () => []);
  for (const [args, requests] of [
    [["--max-fixes", "0"], 1],
    [["--max-fixes", "5"], 6],
    [[], 4],
  ]) {
    world.model.requests.length = 0;
    const { code, stderr } = await world.cli(["exec", "task", "--verify", CHECK, ...args]);
    assert.deepEqual([code, world.model.requests.length], [1, requests]);
    assert.match(stderr, /"verify" failed: The command exited with code 1/);
  }
  respondWith(world, (told) => [told.includes("found: old") && "echo good > state"]);
  await world.ok(["continue", "last", "try again"]);
  assert.equal((await world.cli(["exec", "task", "--max-fixes", "2"])).code, 2);
});

// What a release stored opens, whole, in every later one. Never change these homes or loosen this test.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { JOURNAL_FORMAT } from "@fabro/protocol/events";
import { HOMES, restoreHome } from "../support/stored-homes.ts";
import { scenario } from "../support/world.ts";

const formats = readdirSync(HOMES).filter((name) => name.startsWith("format-"));

test("homes are kept for the format that is written now", () => {
  assert.ok(formats.includes(`format-${JOURNAL_FORMAT}`));
});

for (const format of formats) {
  for (const name of ["finished", "parked", "killed"]) {
    scenario(`a ${name} run of ${format} opens whole, and comes to its end`, async (world) => {
      restoreHome(world, join(HOMES, format, name));
      const [id] = readdirSync(join(world.home, "runs"));
      const stored = readFileSync(join(world.home, "runs", id, "events.jsonl"), "utf8");
      assert.ok((await world.ok(["events", name])).startsWith(stored));
      const run = await world.handle(id);
      // Work that has lain for a day comes back paused.
      if (name === "killed") await world.ok(["unpause", name]);
      if (name !== "finished") {
        await run.event("run.blocked");
        await world.ok(["answer", name, "approve"]);
      }
      await run.succeeded();
      assert.deepEqual(
        (await run.receipts()).map(({ status, stages }) => [status, stages]),
        [["delivered", ["write@1"]]],
      );
      assert.match((await run.api("GET", "/state")).body.stages["write@1"].response, /The notes are written/);
      assert.ok(run.named("agent.message").some(({ properties }) => properties.text.includes("Heard: Say so")));
      // The project is fresh, so it shows only what ran after the home was opened.
      assert.equal(world.exists("log") && world.read("log"), name !== "finished" && "published\n");
    });
  }
}

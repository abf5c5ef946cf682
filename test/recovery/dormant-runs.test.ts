import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { Journal } from "../../packages/supervisor/src/storage/journal.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { eventually } from "../support/processes.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const gate = (attributes = "") =>
  workflow(`gate [shape=hexagon${attributes}]; start -> gate; gate -> exit [label="Yes"]`);

scenario(
  "a parked run is indexed unless it has a deadline, and after a start is listed, asks and is answered",
  async (world) => {
    const timed = await world.start(gate(', timeout="1h"'));
    await timed.event("run.blocked");
    await eventually(async () => (await timed.summary()).worker_pid === null);
    const parked = await world.start(gate());
    const indexed = () =>
      world.exists("../home/index.jsonl") ? readFileSync(`${world.home}/index.jsonl`, "utf8") : "";
    await eventually(() => indexed().includes(parked.id));
    assert.equal(indexed().includes(timed.id), false);

    await world.ok(["server", "restart"]);
    assert.deepEqual(
      (await world.json(["ps"])).map(({ status }) => status.kind),
      ["blocked", "blocked"],
    );
    assert.equal((await parked.api("GET", "/events")).body.data.length, parked.journal().length);
    assert.deepEqual(
      (await world.api("GET", "/api/v1/questions")).body.data.map(({ run_id }) => run_id),
      [timed.id, parked.id],
    );
    await world.ok(["server", "restart"]);
    await world.ok(["answer", parked.id, "yes"]);
    await world.ok(["wait", parked.id]);
  },
  { env: { FABRO_PARK_AFTER_MS: "50" } },
);

scenario("a stale run that finds the disk full at start-up is paused once there is room", async (world, t) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  await world.ok(["server", "stop"]);
  const old = run.journal().map((event) => `${JSON.stringify({ ...event, ts: "2020-01-01T00:00:00.000Z" })}\n`);
  writeFileSync(run.journalPath, old.join(""));

  const full = () => {
    throw new Error("ENOSPC");
  };
  t.mock.method(Journal.prototype, "append", async () => full(), { times: 1 });
  t.mock.method(Journal.prototype, "checkRoom", full, { times: 2 });
  await superviseInProcess(world);
  await eventually(() => run.named("run.paused").length > 0);
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { eventually } from "../support/processes.ts";
import { scenario, workflow } from "../support/world.ts";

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

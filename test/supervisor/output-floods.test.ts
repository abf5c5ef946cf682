// A process that prints without end must not take the machine, and a long listing must be whole.
import assert from "node:assert/strict";
import { test } from "node:test";
import { WatchedOutput } from "../../packages/sandbox/src/processes/watched-output.ts";
import { copyRun } from "../support/stored-runs.ts";
import { scenario, workflow } from "../support/world.ts";

test("a gap in a flood is marked and ends at a line, and a burst after the flood is whole", (t) => {
  let now = 1;
  t.mock.method(performance, "now", () => now);
  const shown = [];
  const watched = new WatchedOutput((text) => shown.push(text));
  const burst = "a line of ten\n".repeat(5000);
  for (let count = 0; count < 300; count++, now += 10) watched.add(burst);
  now += 1000;
  watched.add(burst);
  watched.flush();
  assert.match(shown.at(-2), /^\n\[output skipped\]\n(a line of ten\n){1170}$/);
  assert.deepEqual(shown.toSpliced(-2, 1), Array(15).fill(burst));
});

const FLOOD = `flood() { head -c $1 /dev/zero | tr '\\0' x; }
flood 30000000; until [ -e seen ]; do flood 100000; done; rm seen; echo; echo the last line`;

/** The first megabyte goes out whole, and a reader still behind with it would miss live events. So the flood outlasts that. */
async function assertThinned(world, run, name, end) {
  await run.event(name, ({ properties }) => properties.delta.includes("[output skipped]"));
  world.write("seen", "");
  await run.event(end);
  const shown = run.seen.flatMap(({ event, properties }) => (event === name ? properties.delta : [])).join("");
  assert.match(shown.slice(-100), /the last line\n$/);
  assert.match(shown, /^\[output skipped\]$/m);
  assert.ok(shown.length < 15_000_000, `${shown.length} characters were shown`);
}

scenario("watchers get a part of what a tool or a command floods them with, and its end", async (world) => {
  const run = await world.start(
    workflow(`work [prompt="Work"]; loud [script="sh flood"]; start -> work -> loud -> exit`),
  );
  world.write("flood", FLOOD);
  (await world.model.next()).shell("sh flood");
  await assertThinned(world, run, "agent.tool.output.delta", "agent.tool.completed");
  (await world.model.next()).say("Done.");
  await assertThinned(world, run, "command.output.delta", "command.completed");
  await run.succeeded();
});

scenario("a listing holds every run once, whatever its length", async (world) => {
  const run = await world.finish("start -> exit");
  await world.ok(["server", "stop"]);
  const ids = [run.id, ...Array.from({ length: 200 }, () => copyRun(world, run))];
  await world.ok(["server", "start"]);
  const listed = JSON.parse(await world.ok(["ps", "-a", "--json"])).map(({ run_id }) => run_id);
  assert.deepEqual(listed.toSorted(), ids.toSorted());
  for (const limit of [1, 100, 101, 200, 201]) {
    const { data, meta } = (await world.api("GET", `/api/v1/runs?page[limit]=${limit}`)).body;
    assert.deepEqual([data.map(({ run_id }) => run_id), meta.has_more], [listed.slice(0, limit), limit < 201]);
  }
});

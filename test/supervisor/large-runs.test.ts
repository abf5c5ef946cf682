// Nothing that grows with a run's journal, graph or files may stall the supervisor, or need to fit in memory.
import assert from "node:assert/strict";
import { appendFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { inThread } from "@fabro/system";
import { spawnByCommand } from "../../packages/supervisor/src/workers/spawn-worker.ts";
import { Replay } from "../../packages/worker/src/replay.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { eventually } from "../support/processes.ts";
import { BIN, ONE_AGENT, ROOT, scenario, workflow } from "../support/world.ts";

/** Node 24's young generation would be larger than this old one, which makes every collection a full one. */
const SMALL_HEAP = ["--max-old-space-size=64", "--max-semi-space-size=1"];
const GATED = workflow(`ask [shape=hexagon, label="Go on?"]; work [prompt="Work"]
  start -> ask; ask -> work [label="[Y] Yes"]; ask -> exit [label="[N] No"]; work -> exit`);

async function parked(world, args = []) {
  const run = await world.start(GATED, args);
  await run.event("interview.started");
  await eventually(async () => (await run.summary()).worker_pid === null);
  await world.ok(["server", "stop"]);
  return run;
}

function pad(run, megabytes) {
  const { seq, id, ts, run_id } = run.journal().at(-1);
  const properties = { text: `${"x".repeat(60)}é→🙂`.repeat(15_000), visit: 1, mode: "agent", provider: "", model: "" };
  for (let added = 1; added <= megabytes; added++) {
    const event = { seq: seq + added, id, ts, run_id, event: "stage.prompt", properties };
    appendFileSync(run.journalPath, `${JSON.stringify(event)}\n`);
  }
}

scenario(
  "a journal that is larger than the supervisor's heap and the worker's resumes, forks and continues",
  async (world) => {
    world.settings(`[launchers.small]\ncommand = ${JSON.stringify([process.execPath, ...SMALL_HEAP, BIN, "worker"])}`);
    const run = await parked(world, ["--on", "small"]);
    pad(run, 70);
    await world.ok(["server", "start"], { env: { NODE_OPTIONS: SMALL_HEAP.join(" ") } });
    const supervisor = await world.supervisorPid();
    await world.ok(["answer", run.id, "Y"]);
    await run.steer("sent during the replay");
    const request = await world.model.next();
    assert.deepEqual(request.steers, ["sent during the replay"]);
    request.say("Done.");
    await world.ok(["wait", run.id]);

    const { new_run_id } = (await run.api("POST", "/fork", {})).body;
    const { id } = (await run.api("POST", "/continue", { text: "More", env: world.env })).body;
    for (const copy of [new_run_id, id])
      assert.ok(statSync(join(world.home, "runs", copy, "events.jsonl")).size > 70e6);
    assert.equal((await world.model.next()).steers.at(-1), "More");
    assert.equal(await world.supervisorPid(), supervisor);
  },
  { env: { FABRO_PARK_AFTER_MS: "0" }, timeout: 120_000 },
);

test("a replay's pieces may end anywhere", () => {
  const text = "one\ntwo\nthree\n";
  for (let at = 0; at <= text.length; at++) {
    const replay = new Replay((lines = [], line, seq) => [...lines, `${seq} ${line}`]);
    for (const piece of [text.slice(0, at), "", text.slice(at)]) replay.add(piece);
    assert.deepEqual(replay.finish(), ["1 one", "2 two", "3 three"]);
  }
});

scenario(
  "a worker that dies in every replay fails the run",
  async (world) => {
    const run = await parked(world);
    pad(run, 2);
    await superviseInProcess(world, {
      spawnWorker: spawnByCommand(["sh", "-c", "head -c 500000 >/dev/null; exit 134"]),
    });
    await run.watch();
    await run.answer("Y");
    assert.match((await run.ended()).properties.error, /code 134, and has now died 3 times/);
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

scenario("a worker that cannot be handed its run is not launched again and again", async (world) => {
  const spawnWorker = (logPath) => {
    rmSync(join(logPath, "..", "env.json"));
    const [stdin, stdout] = [new PassThrough(), new PassThrough()];
    stdin.resume().on("end", () => stdout.end());
    return { stdin, stdout, exited: Promise.resolve({ clean: true, how: "exited with code 0" }), kill() {} };
  };
  await superviseInProcess(world, { spawnWorker });
  const run = await world.start(ONE_AGENT);
  assert.deepEqual([(await run.ended()).properties.reason, run.named("worker.started").length], ["launch_failed", 1]);
});

/** A chain with an edge back to half its length from each node of its second half. */
function retrying(count) {
  const ids = Array.from({ length: count }, (_, index) => `n${index}`);
  const back = ids.slice(count / 2).map((id, index) => `${id} -> n${index} [condition="outcome=failed"]`);
  const nodes = ids.map((id) => `${id} [prompt="Work"]`);
  return workflow([...nodes, `start -> ${ids.join(" -> ")} -> exit`, ...back].join("\n"));
}

scenario(
  "a graph of 100 nodes with 50 retry edges is drawn, and a steer does not wait for a harder one",
  async (world) => {
    const run = await world.start(retrying(100));
    const { status, body } = await run.api("GET", "/graph");
    assert.deepEqual(
      [status, body.match(/class="node"/g).length, body.match(/>outcome=failed</g).length],
      [200, 102, 50],
    );

    const hard = await world.start(retrying(1000));
    let hasSettled = false;
    const settle = () => (hasSettled = true);
    hard.api("GET", "/graph").then(settle, settle);
    for (const text of ["one", "two", "three"]) await run.steer(text);
    assert.equal(hasSettled, false);
  },
);

test("a drawing that passes its time limit is stopped", async () => {
  const nodes = Array.from({ length: 2000 }, (_, index) => ({ id: `n${index}`, kind: "agent", attrs: {} }));
  const edges = nodes.flatMap(({ id }, index) =>
    [index + 1, index + 1000].map((to) => ({ from: id, to: `n${to % 2000}`, attrs: {} })),
  );
  const graph = { name: "Hard", attrs: {}, nodes, edges };
  await assert.rejects(inThread(join(ROOT, "dist", "graph-thread.mjs"), { graph }, { what: "Drawing", limitMs: 500 }), {
    code: "timed_out",
    message: "Drawing took more than 500ms, and was stopped.",
  });
});

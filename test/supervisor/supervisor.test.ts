import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { superviseInProcess } from "../support/in-process.ts";
import { commandLineOf, eventually, isAlive, processesWithHome } from "../support/processes.ts";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const HELD = workflow(`hold [script="${heldUntil("$FABRO_RUN_ID")}"]; start -> hold -> exit`);

scenario("twenty commands racing to start the supervisor yield one", async (world) => {
  world.write("flow.fabro", workflow("start -> exit"));
  const ids = await Promise.all(Array.from({ length: 20 }, () => world.ok(["run", "flow.fabro", "-d"])));
  for (const id of ids) await (await world.handle(id.trim())).succeeded();
  assert.equal(new Set(ids).size, 20);
  assert.equal(readFileSync(join(world.home, "server.log"), "utf8").match(/is listening/g).length, 1);
  await eventually(
    () => processesWithHome(world.root).filter((pid) => /supervisor/.test(commandLineOf(pid))).length <= 1,
  );
});

scenario("server status never starts one; start's flags hold until stop", async (world) => {
  const stopped = await world.cli(["server", "status", "--json"]);
  assert.deepEqual(
    [stopped.code, JSON.parse(stopped.stdout), existsSync(world.home)],
    [1, { status: "stopped" }, false],
  );

  const first = await world.json(["server", "start", "--max-concurrent-runs", "3"]);
  assert.deepEqual([first.status, first.max_concurrent_runs, isAlive(first.pid)], ["running", 3, true]);
  assert.match((await world.cli(["server", "start"])).stderr, /already running/);
  assert.deepEqual(
    [statSync(world.home).mode & 0o777, statSync(join(world.home, "fabro.sock")).mode & 0o777],
    [0o700, 0o600],
  );

  const second = await world.json(["server", "restart"]);
  assert.deepEqual([isAlive(first.pid), second.max_concurrent_runs], [false, 3]);
  await world.kill(second.pid);
  await world.ok(["ps"]);
  assert.equal((await world.json(["server", "status"])).max_concurrent_runs, 3);

  await world.ok(["server", "stop"]);
  assert.equal((await world.cli(["server", "stop"])).code, 1);
  assert.equal((await world.json(["server", "start"])).max_concurrent_runs, 16);
});

scenario("server stop suspends a run and ends its attached command; the next command carries it on", async (world) => {
  world.write("flow.fabro", ONE_AGENT);
  const attached = world.spawn(["run", "flow.fabro"]);
  (await world.model.next()).shell("echo pid $$ > pid; echo started; sleep 600");
  await attached.shows(/shell: echo/);
  await eventually(() => world.exists("pid") && /\d\n/.test(world.read("pid")));
  await world.ok(["steer", "last", "survive this"]);
  await world.ok(["server", "stop"]);
  const { code, stderr } = await attached.done;
  assert.deepEqual([code, isAlive(Number(world.read("pid").slice(4)))], [1, false]);
  assert.match(stderr, /supervisor was stopped/);

  const waiting = world.spawn(["wait", "last"]);
  const request = await world.model.next();
  assert.match(request.toolResults[0].content, /interrupted by a restart/);
  assert.deepEqual(request.steers, ["survive this"]);
  request.say("Done.");
  assert.equal((await waiting.done).code, 0);
});

scenario("runs past the limit queue in order, and a blocked run gives up its slot", async (world) => {
  await world.ok(["server", "start", "--max-concurrent-runs", "1"]);
  const gated = await world.start(workflow(`gate [shape=hexagon]; start -> gate; gate -> exit [label="Go"]`));
  await gated.event("run.blocked");
  const [first, second, third] = [await world.start(HELD), await world.start(HELD), await world.start(HELD)];
  await first.event("command.started");
  const listed = await world.json(["ps"]);
  assert.deepEqual(
    listed.map(({ status }) => status.kind),
    ["queued", "queued", "running", "blocked"],
  );
  assert.deepEqual(
    listed.map(({ worker_pid }) => worker_pid !== null && isAlive(worker_pid)),
    [false, false, true, true],
  );

  await gated.answer("go");
  await gated.succeeded();
  world.release(first.id);
  await second.event("command.started");
  assert.equal((await third.summary()).status.kind, "queued");
  await world.ok(["cancel", third.id]);
  assert.deepEqual([(await third.ended()).properties.reason, third.named("worker.started")], ["cancelled", []]);
});

scenario(
  "a run has its submitter's environment, keeps credentials from commands, and never journals them",
  async (world) => {
    await world.ok(["server", "start"], { env: { ONLY_SUPERVISOR: "leak" } });
    const secret = "hunter2-hunter2";
    world.write("secret.txt", `key=${secret}`);
    const script = `echo [$ONLY_SUPERVISOR] [$MINE] [$MY_TOKEN] [$FABRO_RUN_ID]; cat secret.txt`;
    const source = workflow(`show [script="${script}"]; work [prompt="W"]; start -> show -> work -> exit`);
    const run = await world.start(source, [], { env: { MINE: "yes", MY_TOKEN: secret } });
    (await world.model.next()).tool("read_file", { file_path: "secret.txt" }).finish();
    await world.model.next();
    const envFile = join(world.home, "runs", run.id, "env.json");
    assert.equal(statSync(envFile).mode & 0o777, 0o600);
    await run.steer(`the key is ${secret}`, { interrupt: true });
    const last = await world.model.next();
    last.say("Done.");
    await run.succeeded();

    assert.equal(run.named("command.completed")[0].properties.output, `[] [yes] [] [${run.id}]\nkey=REDACTED_MY_TOKEN`);
    assert.match(run.named("run.notice").at(-1).properties.message, /Withheld.*ANTHROPIC_API_KEY, MY_TOKEN/);
    assert.ok(!JSON.stringify([run.seen, last.body]).includes(secret));
    assert.equal((await run.api("GET", "/stages/show@1/log")).body, `[] [yes] [] [${run.id}]\nkey=REDACTED_MY_TOKEN`);
    await eventually(() => !existsSync(envFile));
  },
);

scenario("events come by page and by stream, from any seq", async (world) => {
  const run = await world.start(HELD);
  await run.event("command.started");
  const onlyNew = await world.open("GET", `/api/v1/runs/${run.id}/attach`);
  const before = run.journal().length;
  world.release(run.id);
  await run.succeeded();
  const journal = run.journal();
  const framesOf = async (response) =>
    (await text(response))
      .split("\n\n")
      .filter(Boolean)
      .map((frame) => JSON.parse(frame.slice(6)));

  assert.deepEqual(await framesOf(onlyNew), journal.slice(before));
  assert.deepEqual(
    await framesOf(await world.open("GET", `/api/v1/runs/${run.id}/attach?since_seq=4`)),
    journal.slice(3),
  );
  assert.deepEqual((await run.api("GET", "/events?since_seq=3&limit=2")).body, {
    data: journal.slice(2, 4),
    meta: { has_more: true },
  });
  assert.equal((await run.api("GET", "/events?limit=zero")).code, "invalid_request");
  const printed = async (...args) => (await world.ok([...args, "last"])).trim().split("\n").map(JSON.parse);
  assert.deepEqual(await printed("events"), journal);
  assert.deepEqual(await printed("logs", "-f", "-n", "2"), journal.slice(-2));
  assert.equal(journal[0].properties.format_version, 1);
});

scenario("a watcher that stops reading holds up nothing, and later gets every event", async (world) => {
  const stages = Array.from({ length: 12 }, (_, index) => `s${index} [script="yes | head -c 400000"]`);
  const path = stages.map((stage) => stage.split(" ")[0]).join(" -> ");
  const run = await world.start(
    workflow(`hold [script="${heldUntil("go")}"]\n${stages.join("\n")}\nstart -> hold -> ${path} -> exit`),
  );
  const stalled = await world.open("GET", `/api/v1/runs/${run.id}/attach?since_seq=1&live=true`);
  world.release("go");
  await run.succeeded();
  const events = (await text(stalled))
    .split("\n\n")
    .filter((frame) => frame.startsWith("data"))
    .map((frame) => JSON.parse(frame.slice(6)));
  assert.deepEqual(
    events.filter(({ seq }) => seq),
    run.journal(),
  );
});

scenario("a socket path that Node would cut is refused", async (world) => {
  const { code, stderr } = await world.cli(["ps"], { env: { FABRO_HOME: join(world.root, "x".repeat(100)) } });
  assert.equal(code, 1);
  assert.match(stderr, /limit is 103.*FABRO_HOME/);
});

scenario("a supervisor whose home is deleted exits", async (world) => {
  const { pid } = await world.json(["server", "start"]);
  rmSync(world.home, { recursive: true });
  await eventually(() => !isAlive(pid));
});

scenario("run names `server restart` when an older supervisor is busy", async (world) => {
  world.write("../home/.keep", "");
  const older = createServer((_, response) => response.end(JSON.stringify({ version: "0.0.1", active_runs: 2 })));
  older.listen(join(world.home, "fabro.sock"));
  world.cleanups.push(() => older.close());
  const { code, stderr } = await world.cli(["run", world.write("flow.fabro", ONE_AGENT)]);
  assert.equal(code, 1);
  assert.match(stderr, /0\.0\.1.*fabro server restart/);
});

scenario("the in-process launcher delivers steers and answers, to a hundred runs", async (world) => {
  await superviseInProcess(world);
  world.model.respond = (request) => request.say(`heard ${request.steers}`);
  const first = await world.start(
    workflow(`gate [shape=hexagon]; work [prompt="W"]; start -> gate; gate -> work [label="Go"]; work -> exit`),
  );
  const { format_version: _format, run_dir: _directory, ...spec } = first.journal()[0].properties;
  const create = async () =>
    world.handle((await world.api("POST", "/api/v1/runs", { spec, env: world.env, start: true })).body.id);
  const runs = [first, ...(await Promise.all(Array.from({ length: 99 }, create)))];
  await Promise.all(
    runs.map(async (run) => {
      await run.event("interview.started");
      await run.steer(run.id, { stage: "work" });
      await run.answer("G");
      await run.succeeded();
      assert.equal(run.named("agent.message")[0].properties.text, `heard ${run.id}`);
    }),
  );
  assert.equal(readdirSync(join(world.home, "runs")).length, 100);
});

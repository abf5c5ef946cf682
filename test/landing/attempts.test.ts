import assert from "node:assert/strict";
import { commitAsUser, respondWith } from "../support/landing.ts";
import { scenario, workflow } from "../support/world.ts";

const idsIn = (stdout) => stdout.trim().split("\n");

scenario("attempts share a base and a cap, are listed together, and take controls as one", async (world) => {
  world.commit({ a: "a\n" });
  world.write("notes.txt", "mine\n");
  const ids = idsIn(await world.ok(["exec", "task", "--attempts", "3", "--max-cost", "6", "--name", "fast", "-d"]));
  const runs = await Promise.all(ids.map((id) => world.handle(id)));
  const created = runs.map((run) => run.journal()[0].properties);
  assert.deepEqual(
    created.map(({ git, settings }) => [git.base_sha, settings.max_cost_usd]),
    Array(3).fill([created[0].git.base_sha, 2]),
  );
  for (const _ of ids) await world.model.next();

  const receipts = idsIn(await world.ok(["steer", "fast", "--all", "--interrupt", "--wait", "--json", "be quick"])).map(
    (line) => JSON.parse(line),
  );
  assert.deepEqual(
    receipts.map(({ run_id, status }) => [run_id, status]),
    ids.map((id) => [id, "delivered"]),
  );
  assert.match((await world.cli(["steer", "last", "one"])).stderr, /attempt 3 only/);
  assert.match(await world.ok(["ps"]), /1\/3 fast.*\n.*2\/3 fast.*\n.*3\/3 fast/);
  await world.ok(["cancel", ids[1]]);
  assert.match(await world.ok(["pause", "last", "--all"]), /^Paus.*\nNothing to do.*\nPaus/);
  await world.ok(["unpause", ids[0], "--all", "--max-cost", "30"]);
  assert.equal((await runs[2].api("GET", "/billing")).body.caps.max_cost_usd, 10);
  assert.match(await world.ok(["cancel", "fast", "--all"]), /^Cancelled.*\nNothing to do.*\nCancelled/);
});

scenario("attempts by different models are compared, and one is picked", async (world) => {
  world.commit({ a: "a\n" });
  const isHaiku = ({ body }) => body.model.includes("haiku");
  respondWith(world, (_, request) =>
    isHaiku(request) ? ["echo bad > a", "I gave up."] : ["seq 3 > a; echo b > b", "I counted."],
  );
  const { code, stdout } = await world.cli([
    "exec",
    "task",
    "--attempt",
    "haiku",
    "--attempt",
    "sonnet",
    "--verify",
    "test -e b",
    "--max-fixes",
    "1",
  ]);
  assert.equal(code, 0);
  assert.match(
    stdout,
    /haiku +verify failed, after 1 fix +1 +\+1 -1 .*\n.*sonnet +verified +2 +\+4 -1 .*1: I gave up.*2: I counted\./s,
  );
  const [loser, winner] = await world.json(["compare", "last"]);
  await world.ok(["resume", (await world.json(["fork", winner.run_id])).new_run_id]);
  assert.equal((await world.json(["compare", loser.run_id]))[1].run_id, winner.run_id, "a fork is no attempt");
  await world.ok(["rm", "last", "--force"]);

  assert.match((await world.cli(["pick", "last"])).stderr, /Say which attempt/);
  assert.match((await world.cli(["apply", loser.run_id])).stderr, /attempt 1 of 2.*failed its check/s);
  await world.ok(["apply", "--undo", loser.run_id]);
  await commitAsUser(world, "echo later > c");
  await world.ok(["update", winner.run_id]);
  assert.equal((await world.json(["compare", "last"]))[1].verdict, "not verified since its update");

  world.write("a", "mine\n");
  assert.match((await world.cli(["pick", winner.run_id])).stderr, /nothing was applied/);
  assert.equal((await world.json(["compare", "last"]))[0].status.kind, "failed");
  world.git("checkout", "a");
  assert.deepEqual((await world.json(["pick", "2"])).files, ["a", "b"]);
  assert.deepEqual(
    (await world.json(["compare", loser.run_id])).map(({ status }) => status.kind),
    ["archived", "succeeded"],
  );
});

scenario("a mistake in any attempt starts none", async (world) => {
  assert.match((await world.cli(["exec", "task", "--attempts", "2"])).stderr, /workspace of their own/);
  world.commit();
  for (const [args, cause] of [
    [["--attempt", "sonnet", "--attempt", "cli:cursor"], /cli:claude, cli:codex/],
    [["--attempt", "sonnet", "--attempt", "sol"], /OPENAI_API_KEY/],
    [["--attempts", "2", "--in-place"], /workspace of their own/],
    [["--attempts", "99"], /limit is 16/],
  ])
    assert.match((await world.cli(["exec", "task", ...args])).stderr, cause);
  assert.deepEqual(await world.json(["ps", "-a"]), []);
});

scenario("a person selects a branch at the join, and the others stay until the run is removed", async (world) => {
  world.commit({ a: "a\n", ".gitignore": ".env\n" });
  world.write(".env", "API_TOKEN=dummy-token-of-the-test\n");
  respondWith(world, (told) => [`echo by-${told.at(-1)} > a; cp .env leak`, `Summary ${told.at(-1)}`]);
  const branches = ["A", "B", "C"].map((id) => `${id} [prompt="Write ${id}"]; fork -> ${id} -> join`).join("; ");
  const flow = workflow(
    `fork [shape=component, isolate=true]; join [shape=tripleoctagon, select="human"]; ${branches}; start -> fork; join -> exit`,
  );
  const run = await world.startFile(world.write("../flow.fabro", flow));
  const { context_display } = (await run.event("interview.started")).properties;
  assert.match(context_display, /Summary A.*\+by-A.*Summary B.*\+by-B.*Summary C.*\+by-C/s);
  assert.doesNotMatch(context_display, /dummy-token/);
  await world.kill(await world.supervisorPid());
  await world.ok(["answer", run.id, "B"]);
  await (await run.watch()).succeeded();
  await world.ok(["apply", run.id]);
  assert.equal(world.read("a"), "by-B\n");

  const kept = () =>
    world.git("for-each-ref", "--format=%(refname)", "refs/fabro/parallel").split("\n").filter(Boolean);
  assert.deepEqual(
    kept().map((ref) => world.git("show", "--format=", ref).match(/^\+\w.*/gm)),
    [["+by-A"], ["+by-B"], ["+by-C"]],
  );
  await world.ok(["rm", run.id]);
  assert.deepEqual(kept(), []);
});

scenario("each attempt's first command has its own node_modules", async (world) => {
  world.commit({ ".gitignore": "node_modules\n" });
  await world.sh("mkdir node_modules; cd node_modules; touch $(seq 100)");
  const flow = world.write("../flow.fabro", workflow('x [script="rm node_modules/100"]; start -> x -> exit'));
  const attempts = await world.json(["run", flow, "--attempts", "2"]);
  assert.deepEqual(
    [...attempts.map(({ verdict }) => verdict), world.exists("node_modules/100")],
    ["succeeded", "succeeded", true],
  );
});

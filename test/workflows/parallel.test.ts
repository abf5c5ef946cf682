import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const ENDS = "fork [shape=component]; join [shape=tripleoctagon];";
const promptOf = (request) => request.prompt.split("\n\n").findLast((part) => /^[A-Z]\w*$/.test(part));

scenario(
  "a steer held before a fan-out reaches all three branches once, and the node after the join sees all three replies",
  async (world) => {
    world.model.respond = (request) => request.say(`reply of ${promptOf(request)}`);
    const run = await world.start(
      workflow(`${ENDS} fork [max_parallel=2]; hold [script="${heldUntil("go")}"]; c [prompt=C]; a [prompt=A]; a2 [prompt=A2]; b [prompt=B]; after [prompt=After]
      start -> hold -> fork; fork -> c -> join; fork -> a -> a2 -> join; fork -> b -> join; join -> after -> exit`),
    );
    await run.event("command.started");
    await run.steer("be brief");
    world.release("go");
    await run.succeeded();
    assert.deepEqual((await run.receipts())[0].stages.sort(), ["a@1", "b@1", "c@1"]);
    const steered = Object.fromEntries(
      world.model.requests.map((request) => [promptOf(request), request.steers.length]),
    );
    assert.deepEqual(steered, { A: 1, A2: 0, B: 1, C: 1, After: 0 });
    assert.match(
      world.model.requests.at(-1).prompt,
      /### c: succeeded\nreply of C\n\n### a: succeeded\nreply of A2\n\n### b: succeeded\nreply of B/,
    );
  },
);

scenario(
  "during a fan-out a steer goes to every running agent and to branches yet to start, else past the join",
  async (world) => {
    const run = await world.start(
      workflow(`${ENDS} fork [max_parallel=3]; a [prompt=A]; b [prompt=B]; hold [script="${heldUntil("go")}"]; late [prompt=Late]; after [prompt=After]
      start -> fork -> {a b hold late} -> join -> after -> exit`),
    );
    await Promise.all([world.model.next(), world.model.next()]);
    world.model.respond = (request) => request.say("ok");
    await run.steer("now", { interrupt: true });
    await run.stage("stage.completed", "late@1");
    await Promise.all(["a@1", "b@1"].map((id) => run.stage("stage.completed", id)));
    assert.equal((await run.steer("for after")).status, "buffered");
    world.release("go");
    await run.succeeded();
    assert.deepEqual(
      (await run.receipts()).map(({ stages }) => stages.sort()),
      [["a@1", "b@1", "late@1"], ["after@1"]],
    );
  },
);

scenario(
  "branches share the checkout and one commit, may hold gates, and are warned of a shared file",
  async (world) => {
    world.commit();
    world.model.respond = (request) =>
      request.rounds > 0 ? request.say("ok") : request.tool("write_file", { file_path: "both", content: "x" }).finish();
    const run = await world.start(
      workflow(`${ENDS} a [prompt=A]; b [prompt=B]; gate [shape=hexagon]; c [script="touch c; exit 1"]; d [script="touch d"]
      start -> fork; fork -> a -> d -> join; fork -> gate -> c -> join; join -> exit`),
    );
    await run.event("run.blocked");
    assert.ok(
      run.named("stage.completed").some(({ stage_id }) => stage_id === "d@1"),
      "it is blocked only once the other branch is done",
    );
    await run.answer("c");
    await run.succeeded();
    assert.deepEqual(world.git("log", "--format=%s", "--name-only", "-1", `fabro/run/${run.id}`).split("\n"), [
      `fabro(${run.id}): fork (partially_succeeded)`,
      "",
      "both",
      "c",
      "d",
    ]);

    world.model.respond = (request) =>
      [
        () => request.tool("read_file", { file_path: "flow.fabro" }).finish(),
        () => request.tool("write_file", { file_path: "flow.fabro", content: "x" }).finish(),
        () => request.say("ok"),
      ][request.rounds]();
    const overlapping = await world.finish(
      `${ENDS} a [prompt=A]; b [prompt=B]; start -> fork -> {a b} -> join -> exit`,
    );
    assert.match(overlapping.notices("parallel_edit_overlap")[0], /\(a, b\) edited flow.fabro/);
  },
);

scenario("first_success cancels the rest, and only the winner's files arrive", async (world) => {
  world.commit({ ".gitignore": ".env" });
  world.write(".env", "x");
  const run =
    await world.finish(`${ENDS} fork [join_policy=first_success]; bad [script="touch bad $HOME/b; exit 1"]; slow [script="touch slow $HOME/s; sleep 600"]
    win [script="${heldUntil("b")}; ${heldUntil("s")}; cp .env win"]; look [script="ls"]; start -> fork -> {bad slow win} -> join -> look -> exit`);
  assert.deepEqual([run.end.reason, run.outputs().at(-1)], ["completed", "win\n"]);
  const { workspace, failed_stages } = await run.summary();
  assert.deepEqual([readdirSync(`${workspace.directory}/../.branches`), failed_stages.includes("slow")], [[], false]);
});

scenario("with isolate, a fan-in's prompt picks whose files stay", async (world) => {
  world.commit();
  world.model.respond = (request) => request.say("I prefer two, not one.");
  const run =
    await world.finish(`${ENDS} fork [isolate=true]; join [prompt=Pick]; one [script="touch 1"]; two [script="touch 2"]; look [script="ls"]
    start -> fork -> {one two} -> join; join -> look [condition="parallel.fan_in.best_id=two"]; join -> exit; look -> exit`);
  assert.equal(run.outputs().at(-1), "2\n");
});

scenario("for_each gives each item its own visit, as data", async (world) => {
  world.model.respond = (request) => request.say(`saw ${/"name": "(\w+)"/.exec(request.prompt)[1]}`);
  world.write(
    "items.json",
    JSON.stringify({ context_updates: { jobs: [{ name: "x" }, { name: "y" }, { name: "z" }] } }),
  );
  const run =
    await world.finish(`${ENDS} fork [for_each="context.jobs"]; list [script="cat items.json", output_schema=routing]; job [prompt=Job, max_visits=1]
    show [script=cat, stdin_source="context.parallel.results"]; start -> list -> fork -> job -> join -> show -> exit`);
  assert.deepEqual(
    run.path().filter((id) => id.startsWith("job")),
    ["job@1", "job@2", "job@3"],
  );
  const results = JSON.parse(run.outputs().at(-1)).map(({ index, item_label, context_updates }) => [
    index,
    item_label,
    context_updates["response.job"],
  ]);
  assert.deepEqual(results, [
    [0, "x", "saw x"],
    [1, "y", "saw y"],
    [2, "z", "saw z"],
  ]);
});

scenario("fan-outs nest, and need no fan-in", async (world) => {
  const run = await world.finish(`${ENDS} inner [shape=component]; node [script="true"]; a; b; c; meet
    start -> fork; fork -> inner -> {a b} -> meet -> join; fork -> c -> join; join -> exit`);
  assert.deepEqual(run.path().sort(), ["a@1", "b@1", "c@1", "fork@1", "inner@1", "join@1", "meet@1"]);
});

scenario(
  "a provider's error in a branch fails the run once the others are done, and a resume repeats only that",
  async (world) => {
    world.model.respond = (request) => (promptOf(request) === "A" ? request.fail(400, "no") : request.say("ok"));
    const run = await world.finish(`${ENDS} a [prompt=A]; b [prompt=B]; start -> fork -> {a b} -> join -> exit`);
    assert.match(run.end.error, /"a" failed.*HTTP 400/);
    world.model.respond = (request) => request.say("ok");
    await world.ok(["resume", "last"]);
    assert.deepEqual(world.model.requests.map(promptOf).sort(), ["A", "A", "B"]);
    assert.equal(run.named("parallel.completed")[0].properties.success_count, 2);
  },
);

scenario(
  "steers and questions reach a child workflow, whose file is not read again and whose context comes back",
  async (world) => {
    world.write(
      "sub/child.fabro",
      workflow('goal="Inner"; ask [shape=hexagon]; work [prompt=Work]; start -> ask -> work -> exit'),
    );
    const run = await world.start(
      workflow(`goal=Outer; sub [shape=house, stack.child_workflow="sub/child.fabro"]; yes [script=true]
      start -> sub; sub -> yes [condition="context.found=1"]; sub -> exit; yes -> exit`),
    );
    await run.event("run.blocked");
    world.write("sub/child.fabro", "broken");
    await run.steer("inside", { stage: "sub.work" });
    await run.answer("sub.work");
    const request = await world.model.next();
    assert.deepEqual([request.steers, /^Goal: Inner/.test(request.prompt)], [["inside"], true]);
    request.say('{"context_updates": {"found": 1}}');
    await run.succeeded();
    assert.deepEqual(run.path(), ["sub@1", "sub.ask@1", "sub.work@1", "yes@1"]);
  },
);

scenario("a manager stops its child on a condition, or after its last cycle", async (world) => {
  const child =
    'stack.child_dot_source="digraph { s [script=\\"sleep 600\\"]; start -> s -> exit }", manager.poll_interval="20ms"';
  const run = await world.finish(
    `node [shape=house]; a [${child}, manager.stop_condition="current_node=s"]; b [${child}, manager.max_cycles=3]; start -> a -> b -> exit`,
  );
  const ends = run
    .journal()
    .filter(({ event, node_id }) => /^stage\.(completed|failed)/.test(event) && /^[ab]$/.test(node_id));
  assert.deepEqual(
    ends.map(({ properties }) => properties.failure?.message ?? properties.status),
    ["succeeded", "The child workflow used up its 3 cycles."],
  );
});

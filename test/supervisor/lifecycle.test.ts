import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { assertInvariant } from "../support/invariant.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const THREE =
  'a [script="echo a >> log"]; b [script="echo b$TAG >> log"]; c [script="cat log"]; start -> a -> b -> c -> exit';

scenario("a created run waits for start, and no later edit changes it", async (world) => {
  const id = (
    await world.ok(["create", world.write("f.fabro", workflow('s [script="echo one"]; start -> s -> exit'))])
  ).trim();
  world.write("f.fabro", "broken");
  const run = await world.handle(id);
  assert.equal((await run.summary()).status.kind, "submitted");
  assert.equal(await world.ok(["start", id]), "");
  await run.succeeded();
  assert.deepEqual(run.outputs(), ["one\n"]);
});

scenario(
  "resume runs the stage that failed again, in the caller's environment, and no stage before it",
  async (world) => {
    const run = await world.finish(
      'a [script="echo a"]; b [script="test -n \\"$FIXED\\"", on_failure=exit]; start -> a -> b -> exit',
    );
    await world.ok(["resume", "last"], { env: { FIXED: "1" } });
    assert.deepEqual(run.path(), ["a@1", "b@1", "b@2"]);
    assert.match((await world.cli(["resume", "last"])).stderr, /its status is succeeded/);
  },
);

scenario("resume goes back into a cancelled agent's conversation, and asks a closed question again", async (world) => {
  const run = await world.start(workflow("work [prompt=W]; gate [shape=hexagon]; start -> work -> gate -> exit"));
  (await world.model.next()).shell("echo remembered");
  await world.model.next();
  await world.ok(["cancel", "last"]);
  await world.ok(["resume", "last", "-d"]);
  const request = await world.model.next();
  assert.match(request.toolResults[0].content, /remembered/);
  request.say("Done.");
  run.mayGoOn = true;
  await (await run.watch()).event("run.blocked");
  await world.ok(["cancel", "last"]);
  await world.ok(["resume", "last"], { input: "exit\n" });
  assert.equal(run.named("interview.started").length, 2);
  assertInvariant(run.journal());
});

scenario("a fork starts from a checkpoint's files, and a rewind archives its source", async (world) => {
  world.commit();
  const source = await world.finish(THREE);
  assert.deepEqual(
    (await world.json(["rewind", "last"])).map(({ ordinal, node_name }) => `${ordinal}${node_name}`),
    ["1a", "2b", "3c"],
  );
  const { new_run_id, target } = await world.json(["fork", source.id, "a"]);
  await world.ok(["resume", new_run_id], { env: { TAG: "2" } });
  const fork = await world.handle(new_run_id);
  assert.deepEqual([target, fork.outputs().at(-1), source.outputs().at(-1)], ["@1", "a\nb2\n", "a\nb\n"]);
  assert.match(await world.ok(["diff", new_run_id]), /\+a\n\+b2\n/);

  const rewound = await world.json(["rewind", source.id, "@2"]);
  const { status, superseded_by } = await source.summary();
  assert.deepEqual([status.kind, status.prior.kind, superseded_by], ["archived", "succeeded", rewound.new_run_id]);
  assert.match((await world.cli(["fork", source.id, "nope"])).stderr, /no checkpoint at "nope"/);
});

scenario("only a run that has ended is archived, which hides it", async (world) => {
  const run = await world.start(ONE_AGENT);
  for (const verb of ["archive", "rm"]) assert.equal((await world.cli([verb, run.id])).code, 1);
  (await world.model.next()).say("Done.");
  await run.succeeded();
  assert.deepEqual(await world.json(["archive", run.id]), { archived: [run.id], errors: [] });
  assert.deepEqual([await world.ok(["ps"]), (await world.api("GET", "/api/v1/runs")).body.data], ["", []]);
  await world.ok(["server", "restart"]);
  await world.ok(["wait", run.id]);
  await world.ok(["unarchive", run.id]);
  assert.match(await world.ok(["ps"]), /succeeded/);

  const busy = await world.start(ONE_AGENT);
  await world.model.next();
  await world.ok(["rm", "-f", busy.id]);
  assert.equal((await busy.api("GET")).code, "run_not_found");
});

scenario("dump writes the record, the stages and the artifacts", async (world) => {
  world.commit({ ".gitignore": "out", "workflow.toml": '[run.artifacts]\ninclude = ["out/**"]' });
  world.write(
    "workflow.fabro",
    workflow('a [prompt=Ask]; s [script="mkdir out; echo report | tee out/r.txt"]; start -> a -> s -> exit'),
  );
  world.model.respond = (request) => request.say("Answer.");
  const run = await world.startFile("workflow.toml");
  assert.equal((await run.ended()).properties.artifact_count, 1);
  await world.ok(["dump", "last", "-o", "../dump"]);
  const read = (path) => world.read(join("../dump", path));
  assert.deepEqual(readdirSync(join(world.root, "dump", "stages")), [
    "001-start@1",
    "002-a@1",
    "003-s@1",
    "004-exit@1",
  ]);
  assert.deepEqual(["stages/002-a@1/response.md", "stages/003-s@1/stdout.log", "artifacts/out/r.txt"].map(read), [
    "Answer.",
    "report\n",
    "report\n",
  ]);
  assert.deepEqual(
    [read("events.jsonl"), JSON.parse(read("run.json")).conclusion.status],
    [world.read(run.journalPath), "succeeded"],
  );
  assert.deepEqual(
    [
      (await run.api("GET", "/artifacts/out/r.txt")).body,
      (await run.api("GET", "/artifacts/..%2Fevents.jsonl")).status,
    ],
    ["report\n", 404],
  );
  assert.match((await world.cli(["dump", "last", "-o", "../dump"])).stderr, /not empty/);
});

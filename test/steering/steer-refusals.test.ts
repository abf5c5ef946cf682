import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

scenario("a malformed steer gets 400 invalid_request and leaves no trace", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  for (const [body, cause] of [
    [{ text: " \n\t" }, /blank/],
    [{ text: "x".repeat(8193) }, /8193 characters/],
    [{ text: "x".repeat(3_000_000) }, /limit/],
    [{ text: "x", interrupt: true, follow_up: true }, /not both/],
    [{ text: "x", urgent: true }, /urgent/],
    [{ text: "x", id: "nope" }, /ULID/],
    [{ text: "x", attachment: "é".repeat(16_385) }, /attachment/],
    [{ text: 5 }, /text/],
    ["{not json", /not JSON/],
    ["null", /object/],
    ["", /text/],
  ]) {
    const { status, code, detail } = await run.api("POST", "/steer", body);
    assert.deepEqual([status, code], [400, "invalid_request"], detail);
    assert.match(detail, cause);
  }
  assert.deepEqual(await run.receipts(), []);
  assert.equal((await run.steer(`  ${"😀".repeat(8192)}  `)).text, "😀".repeat(8192));
});

scenario("an unknown run gets 404, and an ended one 409 that names fabro continue", async (world) => {
  const run = await world.start(workflow("start -> exit"));
  await run.succeeded();
  const unknown = await world.api("POST", "/api/v1/runs/01ARZ3NDEKTSV4RRFFQ69G5FAV/steer", { text: "x" });
  assert.deepEqual(
    unknown.body.errors.map(({ status, title, code }) => [status, title, code]),
    [["404", "Not Found", "run_not_found"]],
  );
  const ended = await run.api("POST", "/steer", { text: "x" });
  assert.deepEqual([ended.status, ended.code], [409, "run_not_steerable"]);
  const { code, stderr } = await world.cli(["steer", "last", "x"]);
  assert.equal(code, 1);
  assert.match(stderr, /has ended.*fabro continue/);
});

scenario("a steer is never taken as an answer, but can name a later stage", async (world) => {
  const run = await world.start(
    workflow(`gate [shape=hexagon]; work [prompt="W"]; start -> gate; gate -> work [label="Yes"]; work -> exit`),
  );
  await run.event("interview.started");
  const refused = await run.api("POST", "/steer", { text: "Yes" });
  assert.deepEqual([refused.status, refused.code], [409, "use_answer_endpoint"]);
  assert.match(refused.detail, /fabro answer/);
  await run.steer("Yes", { stage: "work" });
  assert.equal((await run.summary()).status.kind, "blocked");
  await run.answer("yes");
  assert.deepEqual((await world.model.next()).steers, ["Yes"]);
});

scenario("no_such_stage: an unknown node, one without a model, or a finished visit", async (world) => {
  const run = await world.start(
    workflow(`a [prompt="A"]; b [prompt="B"]; c [script="true"]; start -> a -> b -> c -> exit`),
  );
  (await world.model.next()).say("ok");
  await run.stage("agent.steering.attached", "b@1");
  for (const stage of ["nope", "c", "start", "a@1", "b@0"]) {
    const { status, code } = await run.api("POST", "/steer", { text: "x", stage });
    assert.deepEqual([status, code], [409, "no_such_stage"], stage);
  }
  assert.equal((await run.steer("x", { stage: "b@1" })).status, "queued");
  assert.match(await world.ok(["steer", "last", "x", "--stage", "a"]), /that stage is not ahead/);
});

scenario("a steer that cannot be made durable gets 503, and the run goes on when the journal does", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  await run.event("agent.input");
  renameSync(run.journalPath, `${run.journalPath}.away`);
  const { status, code } = await run.api("POST", "/steer", { text: "refused" });
  assert.deepEqual([status, code], [503, "journal_unavailable"]);
  assert.match((await run.summary()).error.message, /Cannot write .*events.jsonl/);
  renameSync(`${run.journalPath}.away`, run.journalPath);

  const again = await world.model.next();
  assert.deepEqual([again.steers, await run.receipts()], [[], []]);
  again.say("Done.");
  await run.succeeded();
});

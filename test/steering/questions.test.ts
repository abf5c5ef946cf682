import assert from "node:assert/strict";
import { BIN, scenario, workflow } from "../support/world.ts";

const gated = (attributes = "", edges = "") =>
  workflow(`gate [shape=hexagon, label="Ship it?" ${attributes}]; ship [script="true"]; fix [prompt="Fix"]
    start -> gate; gate -> ship [label="[A] Approve"]; gate -> fix [label="[R] Revise"]; ${edges} ship -> exit; fix -> exit`);

scenario("a gate blocks the run until it is answered, and the note reaches the next agent", async (world) => {
  const run = await world.start(gated());
  await run.event("run.blocked");
  assert.deepEqual((await run.summary()).status, { kind: "blocked", blocked_reason: "human_input_required" });
  const [question] = (await run.api("GET", "/questions")).body.data;
  assert.deepEqual([question.text, question.options.map(({ key }) => key)], ["Ship it?", ["A", "R"]]);

  const wrong = await world.cli(["answer", "last", "maybe"]);
  assert.equal(wrong.code, 1);
  assert.match(wrong.stderr, /"maybe" matches no option.*\[A\] Approve, \[R\] Revise/);
  await world.ok(["answer", "last", "REVISE", "--note", "smaller steps"]);
  const request = await world.model.next();
  assert.match(request.prompt, /operator's answers.*Revise.*smaller steps/s);
  request.say("Done.");
  await run.succeeded();
  assert.deepEqual(run.path(), ["gate@1", "fix@1"]);
});

scenario("every body form answers, and the supervisor stamps the actor", async (world) => {
  for (const body of [
    { selected_option_key: "a" },
    { kind: "selected", option_key: "A" },
    { value: "[a] approve" },
    { kind: "text", text: "Approve" },
  ]) {
    const run = await world.start(gated());
    const { question_id } = (await run.event("interview.started")).properties;
    const forged = { ...body, actor: { kind: "user", login: "someone-else" }, ts: "2000-01-01T00:00:00Z" };
    assert.equal((await run.api("POST", `/questions/${question_id}/answer`, forged)).status, 204);
    const [completed] = run.named("interview.completed");
    assert.deepEqual([completed.properties.answer, completed.actor], ["A", run.journal()[0].actor]);
    await run.succeeded();
    assert.deepEqual(run.path(), ["gate@1", "ship@1"]);
  }
});

scenario("of racing answers one wins", async (world) => {
  const run = await world.start(gated());
  const { question_id } = (await run.event("interview.started")).properties;
  const replies = await Promise.all(
    Array.from({ length: 10 }, () => run.api("POST", `/questions/${question_id}/answer`, { value: "A" })),
  );
  assert.deepEqual(replies.map(({ status, code }) => code ?? status).sort(), [
    204,
    ...Array(9).fill("question_closed"),
  ]);
  assert.equal((await run.api("POST", "/questions/nope/answer", { value: "A" })).status, 404);
  await run.succeeded();
});

scenario("free text takes the freeform edge", async (world) => {
  const run = await world.start(gated("", "gate -> fix [freeform=true];"));
  await run.event("interview.started");
  await world.ok(["answer", "last"], { input: "use a queue instead\n" });
  assert.match((await world.model.next()).prompt, /use a queue instead/);
});

scenario("a deadline takes the default, and without one is never consent", async (world) => {
  const withDefault = await world.start(gated(', timeout="50ms", human.default_choice=ship'));
  await withDefault.succeeded();
  assert.deepEqual([withDefault.path(), withDefault.named("interview.timeout").length], [["gate@1", "ship@1"], 1]);
  const without = await world.start(gated(', timeout="50ms"'));
  assert.match((await without.ended()).properties.error, /Nobody answered/);
  assert.deepEqual(without.path(), ["gate@1"]);
});

scenario(
  "without a terminal, answers come from stdin, and its end leaves the run waiting with exit 3",
  async (world) => {
    const file = world.write("flow.fabro", gated());
    const answered = await world.cli(["run", file], { input: "approve\n" });
    assert.equal(answered.code, 0);
    const refused = await world.cli(["run", file], { input: "nonsense\napprove\n" });
    assert.equal(refused.code, 3, "the second line was not meant for this question");
    assert.match(refused.stderr, /"nonsense" matches no option/);

    const { code, stderr } = await world.cli(["run", file]);
    assert.equal(code, 3);
    assert.match(stderr, /Ship it\?.*\[A\] Approve/s);
    const waiting = world.spawn(["wait", "last"]);
    await waiting.shows(/waiting for an answer.*Ship it/s);
    const printed = /with: (.* answer .*)/.exec(stderr)[1];
    assert.equal((await world.sh(printed.replace("KEY", "A"), { env: { FABRO_HOME: "" } })).code, 0);
    assert.equal((await waiting.done).code, 0);
    assert.equal((await world.cli(["attach", "last"])).code, 0, "a question in the replay is not asked again");
  },
);

scenario("cancelling closes the open question", async (world) => {
  const run = await world.start(gated());
  const { question_id } = (await run.event("interview.started")).properties;
  await world.ok(["cancel", "last"]);
  assert.equal((await run.ended()).properties.reason, "cancelled");
  assert.equal(run.named("interview.interrupted").length, 1);
  assert.equal((await run.api("POST", `/questions/${question_id}/answer`, { value: "A" })).code, "question_closed");
});

scenario("a run cannot answer its own question", async (world) => {
  const run = await world.start(gated());
  await run.event("interview.started");
  const { code, stderr } = await world.exec(BIN, ["answer", "last", "A", "--json"], {
    input: "",
    env: { FABRO_RUN_ID: run.id },
  }).done;
  assert.deepEqual([code, JSON.parse(stderr).error.code], [1, "self_answer_forbidden"]);
  assert.deepEqual(run.named("interview.completed"), []);
});

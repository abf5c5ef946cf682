import assert from "node:assert/strict";
import { heldUntil, ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

const hold = (name) => `${name} [script="${heldUntil(name)}"]`;
const COMMAND_THEN_AGENT = workflow(`${hold("build")}; work [prompt="Work"]; start -> build -> work -> exit`);
const ID = "01ARZ3NDEKTSV4RRFFQ69G5FAV";

onEveryFormat(
  "with no agent running a steer is buffered: an interrupt becomes an append, a follow-up stays one",
  async (world) => {
    const run = await world.start(COMMAND_THEN_AGENT);
    await run.event("command.started");
    assert.equal((await run.steer("afterwards", { follow_up: true })).status, "buffered");
    assert.match(
      await world.ok(["steer", "last", "now", "--interrupt"]),
      /buffered for the next agent stage.*had nothing to stop/,
    );
    assert.deepEqual(
      run.named("agent.steer.buffered").map(({ properties }) => properties.kind),
      ["follow_up", "append"],
    );
    world.release("build");

    const first = await world.model.next();
    assert.deepEqual(first.steers, ["now"]);
    assert.doesNotMatch(first.prompt, /now/, "what a stage is about to be given is not also history");
    first.say("Done.");
    const second = await world.model.next();
    assert.deepEqual(second.steers, ["now", "afterwards"]);
    second.say("Done.");
    await run.succeeded();
    assert.equal((await run.event("command.completed")).properties.exit_code, 0);
  },
);

onEveryFormat("a prompt stage takes only steers that name it", async (world) => {
  const run = await world.start(
    workflow('ask [shape=tab, prompt="Ask"]; work [prompt="Work"]; start -> ask -> work -> exit'),
  );
  const first = await world.model.next();
  assert.deepEqual(first.toolNames, []);
  assert.equal((await run.steer("for the agent", { interrupt: true })).status, "buffered");
  await run.steer("for the prompt", { stage: "ask", interrupt: true });
  const second = await world.model.next();
  assert.deepEqual(second.steers, ["for the prompt"]);
  second.say("Asked.");
  const third = await world.model.next();
  assert.deepEqual(third.steers, ["for the agent"]);
  assert.doesNotMatch(third.prompt, /for the prompt/);
  third.say("Done.");
  await run.succeeded();
});

scenario("--stage reaches only that node or visit, when it next runs", async (world) => {
  const run = await world.start(
    workflow(`a [prompt="A"]; b [prompt="B"]; start -> a -> b; b -> a [label="Again"]; b -> exit [label="Done"]`),
  );
  const a1 = await world.model.next();
  assert.match(await world.ok(["steer", "last", "to b", "--stage", "b"]), /buffered until b runs/);
  await run.steer("to b again", { stage: "b@2" });
  a1.say("ok");
  const replies = ['{"preferred_next_label": "Again"}', "ok", '{"preferred_next_label": "Done"}'];
  const steers = [];
  for (const reply of replies) {
    const request = await world.model.next();
    steers.push(request.steers);
    request.say(reply);
  }
  await run.succeeded();
  assert.deepEqual(steers, [["to b"], [], ["to b again"]]);
  assert.deepEqual(
    (await run.receipts()).map(({ stages }) => stages),
    [["b@1"], ["b@2"]],
  );
  assert.match(world.model.requests.at(-1).prompt, /- to b\n/, "a later visit of the node is reminded");
});

scenario("a steer that its stage never took goes back to the buffer", async (world) => {
  const run = await world.start(
    workflow(`a [prompt="A"]; b [prompt="B"]; start -> a; a -> b [condition="outcome=failed"]; a -> exit; b -> exit`),
  );
  const first = await world.model.next();
  assert.equal((await run.steer("keep me")).status, "queued");
  first.fail(400, "bad request");
  const second = await world.model.next();
  assert.deepEqual(second.steers, ["keep me"]);
  second.say("Done.");
  await run.succeeded();
  const story = run.seen.filter(({ event }) => /^agent\.steer(\.|ing\.injected)/.test(event));
  assert.deepEqual(
    story.map(({ event, stage_id }) => `${event.split(".").at(-1)} ${stage_id ?? ""}`),
    ["queued a@1", "buffered ", "queued b@1", "injected b@1"],
  );
});

for (const [where, source, ready] of [
  ["a stage", ONE_AGENT, "agent.llm.started"],
  ["the buffer", COMMAND_THEN_AGENT, "command.started"],
]) {
  scenario(`${where} drops its oldest steer past drop_oldest_past`, async (world) => {
    world.settings("[run.steering]\ndrop_oldest_past = 3");
    const run = await world.start(source);
    await run.event(ready);
    const texts = Array.from({ length: 4 }, (_, index) => `steer ${index}`);
    for (const text of texts) await run.steer(text);
    const dropped = await run.event("agent.steer.dropped");
    const [oldest] = await run.receipts();
    assert.deepEqual([oldest.status, oldest.reason], ["dropped", "queue_full"]);
    assert.deepEqual(dropped.properties, { steer_ids: [oldest.steer_id], count: 1, reason: "queue_full" });
    assert.deepEqual(dropped.actor, run.named("run.steer")[0].actor);

    world.release("build");
    let request = await world.model.next();
    if (request.steers.length === 0) {
      request.say("Done.");
      request = await world.model.next();
    }
    assert.deepEqual(request.steers, texts.slice(1));
    request.say("Done.");
    await run.succeeded();
  });
}

scenario("1,000 steers wait and all arrive, and the next is refused until there is room", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  const texts = Array.from({ length: 1001 }, (_, index) => `steer ${index}`);
  const replies = [];
  for (let at = 0; at < texts.length; at += 50)
    replies.push(...(await Promise.all(texts.slice(at, at + 50).map((text) => run.api("POST", "/steer", { text })))));
  assert.deepEqual(
    replies.filter(({ status }) => status !== 202).map(({ status, code }) => [status, code]),
    [[429, "queue_full"]],
  );
  await run.steer(texts[0], { id: replies[0].body.steer_id });
  const { code, stderr } = await world.cli(["steer", "last", "--lines"], { input: "one\ntwo\n" });
  assert.equal(code, 1);
  assert.match(stderr, /"one" was not sent. 1000 steers are already waiting.*No later line/s);

  first.shell("true");
  const second = await world.model.next();
  assert.deepEqual(
    second.steers,
    run.named("run.steer").map(({ properties }) => properties.text),
  );
  await run.event("agent.steering.injected");
  await run.steer("now there is room");
  assert.deepEqual([second.steers.length, run.named("agent.steer.dropped")], [1000, []]);
});

scenario("the end of a run drops what is unsettled, and --wait says so", async (world) => {
  const run = await world.start(workflow(`${hold("build")}; start -> build -> exit`));
  await run.event("command.started");
  assert.match(await world.ok(["steer", "last", "one"]), /no agent stage may follow/);
  const waiting = world.spawn(["steer", "last", "two", "--wait"]);
  await run.event("agent.steer.buffered", () => run.named("agent.steer.buffered").length === 2);
  world.release("build");
  await run.succeeded();

  const { code, stdout } = await waiting.done;
  assert.equal(code, 1);
  assert.match(stdout, /^Steer .*dropped, because the run ended.*\n$/);
  const [dropped, last] = run.journal().slice(-2);
  assert.deepEqual(
    [dropped.event, dropped.properties.count, dropped.properties.reason],
    ["agent.steer.dropped", 2, "run_ended"],
  );
  assert.deepEqual([dropped.actor, last.event], [undefined, "run.completed"]);
});

onEveryFormat("later stages are told of delivered steers as history, with no second event", async (world) => {
  const run = await world.start(
    workflow(`a [prompt="A"]; b [prompt="B"]; c [prompt="C", fidelity="truncate"]; start -> a -> b -> c -> exit`),
  );
  await world.model.next();
  world.model.respond = (request) => (request.steers.length === 1 ? undefined : request.say("ok"));
  await run.steer("never touch vendor/", { interrupt: true });
  await run.steer("only for a", { stage: "a", interrupt: true });
  await run.succeeded();
  const [b, c] = world.model.requests.slice(-2);
  assert.match(b.prompt, /Earlier corrections.*- never touch vendor\//s);
  assert.doesNotMatch(b.prompt, /only for a/);
  assert.doesNotMatch(c.prompt, /vendor/);
  assert.deepEqual([b.steers, run.named("agent.steering.injected").length], [[], 2]);
});

scenario("a repeated id is the same steer, even once the run has ended", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  const receipts = await Promise.all(Array.from({ length: 10 }, () => run.steer("once", { id: ID })));
  assert.deepEqual(new Set(receipts.map(({ steer_id }) => steer_id)), new Set([ID]));
  world.model.respond = (request) => request.say("Got it.");
  first.say("Done.");
  await run.succeeded();
  assert.equal(run.named("run.steer").length, 1);
  assert.deepEqual(await run.steer("other text", { id: ID.toLowerCase() }), {
    steer_id: ID,
    text: "once",
    kind: "append",
    status: "delivered",
    stages: ["work@1"],
  });
});

scenario("a waiting steer can be withdrawn, twice; a delivered or unknown one cannot", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  const [wrong, right] = [await run.steer("wrong"), await run.steer("right")];
  assert.match(await world.ok(["steers", "last", "--withdraw", wrong.steer_id]), /is withdrawn/);
  assert.deepEqual(run.journal().at(-1).properties, { steer_ids: [wrong.steer_id], count: 1, reason: "withdrawn" });
  assert.equal((await run.api("DELETE", `/steers/${wrong.steer_id}`)).status, 204);
  first.say("Done.");

  const second = await world.model.next();
  assert.deepEqual(second.steers, ["right"]);
  const late = await run.api("DELETE", `/steers/${right.steer_id}`);
  assert.deepEqual([late.status, late.code], [409, "steer_already_delivered"]);
  const unknown = await run.api("DELETE", `/steers/${ID}`);
  assert.deepEqual([unknown.status, unknown.code], [404, "steer_not_found"]);
  second.say("Done.");
  await run.succeeded();
  assert.match(await world.ok(["steers", "last"]), /dropped \(withdrawn\) +- +wrong\n.*delivered +work@1 +right/);
});

scenario("with no worker a steer is accepted, and the supervisor decides a withdrawal", async (world) => {
  await world.ok(["server", "start", "--max-concurrent-runs", "1"]);
  const ahead = await world.start(workflow(`${hold("build")}; start -> build -> exit`));
  const run = await world.start(ONE_AGENT);
  assert.deepEqual((await run.summary()).status, { kind: "queued" });
  const [kept, withdrawn] = [await run.steer("kept"), await run.steer("withdrawn")];
  assert.equal(kept.status, "accepted");
  assert.equal((await run.api("DELETE", `/steers/${withdrawn.steer_id}`)).status, 204);
  world.release("build");
  await ahead.succeeded();
  const request = await world.model.next();
  assert.deepEqual(request.steers, ["kept"]);
  request.say("Done.");
  await run.succeeded();
});

scenario("a silent worker leaves a steer accepted and a withdrawal undecided, and neither is lost", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  const { worker_pid } = await run.summary();
  process.kill(worker_pid, "SIGSTOP");
  const receipt = await run.steer("maybe");
  const withdrawal = await run.api("DELETE", `/steers/${receipt.steer_id}`);
  process.kill(worker_pid, "SIGCONT");
  assert.deepEqual(
    [receipt.status, withdrawal.status, withdrawal.code],
    ["accepted", 503, "worker_control_unavailable"],
  );
  await run.event("agent.steer.dropped");
  first.say("Done.");
  await run.succeeded();
});

import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { eventually, isAlive } from "../support/processes.ts";
import { heldUntil, ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

const printed = (run, pattern) =>
  run.event("agent.tool.output.delta", ({ properties }) => pattern.test(properties.delta));

onEveryFormat("an append lets running tools finish, and is in the next request", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).shell(`${heldUntil("go")}; echo finished`);
  await run.event("agent.tool.started");

  const line = await world.ok(["steer", "last", "use the", "new fixtures"]);
  assert.match(
    line,
    new RegExp(`^Steer \\w{26} to run ${run.id.slice(0, 12)} \\(flow\\): queued for work@1; .*tools \\(shell\\).*\n$`),
  );
  world.release("go");

  const request = await world.model.next();
  assert.match(request.toolResults[0].content, /Exit code: 0\nfinished/);
  assert.equal(request.userTexts.at(-1), "[Operator steering]: use the new fixtures");
  request.say("Done.");
  await run.succeeded();

  const [accepted] = run.named("run.steer");
  const { steer_id } = accepted.properties;
  const [injected] = run.named("agent.steering.injected");
  assert.deepEqual(injected.properties, { steer_id, text: "use the new fixtures", kind: "append", visit: 1 });
  assert.deepEqual([injected.stage_id, injected.actor], ["work@1", accepted.actor]);
  assert.equal(accepted.actor.kind, "user");
  assert.deepEqual(
    run.seen.map(({ event }) => event).filter((name) => /steer/.test(name)),
    [
      "agent.steering.attached",
      "run.steer",
      "agent.steer.queued",
      "agent.steering.injected",
      "agent.steering.detached",
    ],
  );
  assert.deepEqual(await run.receipts(), [
    { steer_id, text: "use the new fixtures", kind: "append", status: "delivered", stages: ["work@1"] },
  ]);
});

onEveryFormat("an interrupt discards the partial reply and clears it for watchers", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = (await world.model.next()).delta("I will delete every");
  await run.event("agent.text.delta");
  await world.ok(["steer", "last", "--interrupt"], { input: "stop, wrong file\n" });

  const second = await world.model.next();
  await first.closed;
  assert.deepEqual([second.steers, second.assistantTexts], [["stop, wrong file"], []]);
  assert.deepEqual((await run.event("agent.output.replace")).properties, { text: "" });
  second.say("Stopped.");
  await run.succeeded();
  assert.doesNotMatch(JSON.stringify(run.journal()), /delete every/);
});

for (const [moment, begin] of [
  ["a stream that is open and silent", (request) => request.open()],
  ["a request that has had no response", (request) => request],
]) {
  onEveryFormat(`an interrupt aborts ${moment}`, async (world) => {
    const run = await world.start(ONE_AGENT);
    const first = begin(await world.model.next());
    await run.steer("now", { interrupt: true });
    await first.closed;
    const second = await world.model.next();
    assert.deepEqual(second.steers, ["now"]);
    second.say("Done.");
    await run.succeeded();
    assert.deepEqual(run.named("agent.llm.retry"), []);
  });
}

onEveryFormat("tool calls of an interrupted reply never run, whole or half-streamed", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  first.tool("shell", { command: "touch whole" }).delta("and").partialTool("shell", '{"command": "touch half');
  await run.event("agent.text.delta");
  await run.steer("no", { interrupt: true });
  const second = await world.model.next();
  assert.equal(second.rounds, 0);
  second.say("Done.");
  await run.succeeded();
  assert.deepEqual([world.exists("whole"), world.exists("half"), run.named("agent.tool.started")], [false, false, []]);
});

onEveryFormat(
  "an interrupt ends a retry wait",
  async (world) => {
    world.model.respond = (request) =>
      request.steers.length > 0 ? request.say("Done.") : request.fail(429, "slow down", { "retry-after": "59" });
    const run = await world.start(ONE_AGENT);
    assert.equal((await run.event("agent.llm.retry")).properties.delay_secs, 59);
    await run.steer("try this", { interrupt: true });
    await run.succeeded();
  },
  { timeout: 45_000 },
);

onEveryFormat(
  "an interrupt kills a grandchild that ignores SIGTERM, and every call gets its result first",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    const stubborn = `echo so far; sh -c 'trap "" TERM; echo pid $$; while :; do sleep 1; done' & wait`;
    const first = await world.model.next();
    first
      .tool("shell", { command: stubborn })
      .tool("shell", { command: "echo quick" })
      .tool("shell", { command: "sleep 600" })
      .finish();
    const pid = Number(/pid (\d+)/.exec((await printed(run, /pid \d+/)).properties.delta)[1]);
    await run.event("agent.tool.completed");
    await run.steer("stop that", { interrupt: true });

    const request = await world.model.next();
    assert.equal(isAlive(pid), false);
    const [killed, quick, slept] = request.toolResults;
    assert.match(killed.content, /interrupted.*\nso far\npid/s);
    assert.match(quick.content, /Exit code: 0\nquick/);
    assert.match(slept.content, /interrupted/);
    const history = JSON.stringify(request.history);
    assert.ok(history.lastIndexOf("interrupted") < history.indexOf("stop that"));
    request.say("Done.");
    await run.succeeded();
    assert.equal(run.named("agent.tool.completed").length, 3);
  },
);

scenario(
  "a process that left its group is not waited for, and is ended too",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    (await world.model.next()).shell(`setsid sh -c 'trap "" TERM; echo pid $$; while :; do sleep 1; done' & sleep 600`);
    const pid = Number(/pid (\d+)/.exec((await printed(run, /pid \d+/)).properties.delta)[1]);
    await run.steer("stop that", { interrupt: true });
    const request = await world.model.next();
    await eventually(() => !isAlive(pid));
    request.say("Done.");
    await run.succeeded();
  },
  { skip: process.platform !== "linux" && "only Linux can find a process by its environment" },
);

onEveryFormat("follow-ups wait for the end of the stage, and order holds within each sort", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  await run.steer("later 1", { follow_up: true });
  await run.steer("soon 1");
  assert.match(await world.ok(["steer", "last", "later 2", "--follow-up"]), /until the agent would finish/);
  await run.steer("soon 2", { interrupt: true });
  await first.closed;

  const second = await world.model.next();
  assert.deepEqual(second.steers, ["soon 1", "soon 2"]);
  second.shell("true");
  const third = await world.model.next();
  assert.deepEqual(third.steers, ["soon 1", "soon 2"]);
  third.say("Finished.");
  const fourth = await world.model.next();
  assert.deepEqual(fourth.steers, ["soon 1", "soon 2", "later 1", "later 2"]);
  fourth.say("Also done.");
  await run.succeeded();
});

onEveryFormat(
  "a steer during the final reply earns a round, and 'Got it' replaces neither plan nor directive",
  async (world) => {
    const run = await world.start(
      workflow(`plan [prompt="Plan"]; a [prompt="A"]; b [prompt="B"]
      start -> plan; plan -> a [label="Alpha"]; plan -> b [label="Beta"]; a -> exit; b -> exit`),
    );
    const first = (await world.model.next()).delta('The plan. {"preferred_next_label": "Beta"}');
    await run.steer("mind the tests");
    first.finish();
    (await world.model.next()).say("Got it.");
    const next = await world.model.next();
    assert.match(next.prompt, /The plan\..*Got it\./s);
    next.say("Done.");
    await run.succeeded();
    assert.deepEqual(run.path(), ["plan@1", "b@1"]);
    assert.equal(
      (await run.stage("stage.completed", "plan@1")).properties.response,
      'The plan. {"preferred_next_label": "Beta"}\n\nGot it.',
    );
  },
);

scenario("a steer that races the final reply is always delivered once, here or in the next stage", async (world) => {
  const stages = Array.from({ length: 60 }, (_, index) => `s${index}`);
  const run = await world.start(
    workflow(`node [prompt="Work"]; s58 [prompt="Wind down"]\nstart -> ${stages.join(" -> ")} -> last -> exit`),
  );
  let seed = 7;
  const jitter = () => {
    seed = (seed * 48271) % 2147483647;
    return delay(seed % 8);
  };
  const sent = [];
  let request = await world.model.next();
  while (!world.model.requests.some(({ prompt }) => prompt.includes("Wind down"))) {
    const text = `steer ${sent.length}`;
    sent.push(text);
    const current = request;
    await Promise.all([jitter().then(() => current.say("Done.")), jitter().then(() => run.steer(text))]);
    request = await world.model.next();
    if (request.steers.length > 0) {
      request.say("Got it.");
      request = await world.model.next();
    }
  }
  world.model.respond = (later) => later.say("Done.");
  request.say("Done.");
  await run.succeeded();
  assert.deepEqual(
    run.named("agent.steering.injected").map(({ properties }) => properties.text),
    sent,
  );
  assert.deepEqual([...new Set(world.model.requests.flatMap(({ steers }) => steers))], sent);
});

scenario(
  "a steer that races the end of the run is delivered, dropped or refused, and its sender is told which",
  async (world) => {
    for (let round = 0; round < 8; round++) {
      const run = await world.start(ONE_AGENT);
      world.model.respond = (request) => (request.steers.length > 0 ? request.say("Got it.") : false);
      const request = await world.model.next();
      const [{ status, code }] = await Promise.all([
        delay(round * 3).then(() => run.api("POST", "/steer", { text: "late" })),
        delay(3).then(() => request.say("Done.")),
      ]);
      await run.succeeded();
      const fates = (await run.receipts()).map((receipt) => receipt.reason ?? receipt.status);
      if (status === 202) assert.match(String(fates), /^(delivered|run_ended)$/);
      else assert.deepEqual([code, fates], ["run_not_steerable", []]);
    }
  },
);

import assert from "node:assert/strict";
import { scenario, workflow } from "../support/world.ts";

const OK = '[script="true"]';
const FAIL = (more = "") => `[script="exit 1" ${more}]`;

scenario(
  "a failure follows unconditional edges unless on_failure says otherwise, and the summary lists it",
  async (world) => {
    const body = (attributes) => `a ${FAIL(attributes)}; b ${OK}; start -> a -> b -> exit`;
    const { code, stderr } = await world.cli(["run", world.write("f.fabro", workflow(body("")))]);
    assert.equal(code, 0);
    assert.match(stderr, /Last outcome failed: a\n/);
    const exits = await world.finish(body("on_failure=exit"));
    assert.deepEqual([exits.path(), exits.end.reason], [["a@1"], "workflow_error"]);
    assert.deepEqual((await world.finish(body("on_failure=exit retry_target=b"))).path(), ["a@1", "b@1"]);
    for (const attributes of ["on_failure=succeed", "auto_status=true"])
      assert.deepEqual((await world.finish(body(attributes))).named("stage.failed"), []);
  },
);

scenario("a diamond passes on the outcome, the failure class and the label", async (world) => {
  world.model.respond = (request) => request.say('{"preferred_next_label": "Right"}');
  const run =
    await world.finish(`t [script="echo connection refused; exit 1"]; d [shape=diamond]; e [shape=diamond]; p [prompt=P]; left ${OK}; right ${OK}
    start -> t -> d; d -> p [condition="outcome=failed && context.failure_class=transient_infra"]; d -> exit
    p -> e; e -> left [label=Left]; e -> right [label=Right]; {left right} -> exit`);
  assert.deepEqual(run.path(), ["t@1", "d@1", "p@1", "e@1", "right@1"]);
  assert.match(world.model.requests[0].prompt, /one of: "Left", "Right"/);
  assert.deepEqual([run.notices("bad_directive"), (await run.summary()).failed_stages], [[], ["t"]]);
});

scenario("only errors are retried, each time afresh", async (world) => {
  world.model.respond = (request) => request.say('{"outcome": "retry"}');
  const run =
    await world.finish(`node [retry_policy=linear]; slow [script="sleep 600", timeout="20ms"]; bad ${FAIL()}; a [prompt=A, allow_partial=true]
    start -> slow -> bad -> a -> exit`);
  assert.deepEqual(run.path(), ["slow@1", "slow@1", "slow@1", "bad@1", "a@1", "a@1", "a@1"]);
  assert.deepEqual(
    [run.named("stage.retrying").length, run.named("stage.completed").at(-2).properties.status],
    [4, "partially_succeeded"],
  );
  assert.deepEqual(
    world.model.requests.map(({ rounds }) => rounds),
    [0, 0, 0],
  );
});

scenario(
  "a node's visit limit overrides the graph's; the breaker ends a loop that repeats one failure",
  async (world) => {
    const limited = await world.finish(
      `max_node_visits=1; a [script="true", max_visits=2]; start -> a -> a; a -> exit [condition="outcome=failed"]`,
    );
    assert.deepEqual(limited.path(), ["a@1", "a@2"]);
    const unlimited = await world.finish(`a [shape=diamond]; start -> a -> a; a -> exit [condition="outcome=failed"]`);
    assert.equal(unlimited.path().length, 500);
    const loop = (script) =>
      `t [script="${script}; exit 1", max_visits=5]; start -> t -> t; t -> exit [condition="outcome=succeeded"]`;
    const stuck = await world.finish(loop("echo took $RANDOM ms"));
    assert.deepEqual([stuck.path().length, /same way 3 times/.test(stuck.end.error)], [3, true]);
    assert.equal((await world.finish(loop("echo x >> log; cat log"))).path().length, 5);
  },
);

scenario("goal gates are checked at every end", async (world) => {
  const retried = await world.finish(
    `g [script="test -e done", goal_gate=true, retry_target=fix]; fix [script="touch done"]; start -> g -> exit; fix -> g`,
  );
  assert.deepEqual([retried.path(), retried.end.reason], [["g@1", "fix@1", "g@2"], "completed"]);
  assert.match(
    (await world.finish(`g ${FAIL("goal_gate=true")}; last ${OK}; start -> g -> last`)).end.error,
    /goal gate "g" is unmet/,
  );
  const skipping = (first) =>
    `a ${first}; g [script="true", goal_gate=true]; start -> a -> exit; a -> g [condition="context.never"]; g -> exit`;
  const partial = await world.finish(skipping(OK));
  assert.deepEqual([partial.end.reason, /"g"/.test(partial.notices("goal_gate_not_run"))], ["partial_success", true]);
  assert.match((await world.finish(skipping(FAIL()))).end.error, /"g" never ran/);
});

scenario("loop_restart clears the context, and is refused after a failure that is not transient", async (world) => {
  const set = `[script="test -e again || echo '{\\"context_updates\\": {\\"k\\": 1}}'; touch again; echo '{}'", output_schema="{}"]`;
  const run =
    await world.finish(`a ${set}; b [shape=diamond]; start -> a; a -> b [condition="context.output.a", loop_restart=true]; a -> exit
    b -> a [condition="context.output.a"]; b -> exit`);
  assert.deepEqual([run.path(), run.named("loop.restart").length], [["a@1", "b@1"], 1]);
  assert.match(
    (
      await world.finish(
        `a ${FAIL()}; start -> a; a -> a [loop_restart=true]; a -> exit [condition="outcome=succeeded"]`,
      )
    ).end.error,
    /loop_restart/,
  );
});

scenario(
  "silence trips the watchdog, but a wait, an open gate, a held agent and a printing command do not",
  async (world) => {
    const stalled = await world.finish('stall_timeout="200ms"; quiet [script="sleep 600"]; start -> quiet -> exit');
    assert.deepEqual([/stalled/.test(stalled.end.error), stalled.named("watchdog.timeout").length], [true, 1]);

    const run = await world.start(
      workflow(`stall_timeout="2s"; fork [shape=component]; join [shape=tripleoctagon]; a [prompt=A, timeout="2s"]; pause [shape=insulator, duration="2600ms"]
      gate [shape=hexagon, timeout="2600ms", human.default_choice=join]; talk [script="for i in $(seq 26); do echo $i; sleep 0.1; done"]
      start -> talk -> fork -> {a pause gate} -> join -> exit`),
    );
    await world.model.next();
    await run.event("agent.steering.attached");
    await run.api("POST", "/interrupt");
    await run.event("interview.timeout");
    await run.stage("stage.completed", "pause@1");
    await run.steer("go on");
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.deepEqual(run.named("stage.failed"), []);
  },
);

scenario("every type of question is asked and routed", async (world) => {
  const run = await world.start(
    workflow(`node [shape=hexagon]; yn [question_type=yes_no]; many [question_type=multi_select]; free [question_type=freeform]; sure [question_type=confirmation]
      show [shape=parallelogram, script="cat", stdin_source="context.human.gate.many.answer"]
      start -> yn; yn -> exit [label="Ship"]; yn -> many [label="Hold"]; many -> exit [label="[A] Alpha"]; many -> free [label="[B] Beta"]
      free -> show -> sure -> exit`),
  );
  for (const [stage, body] of [
    ["yn", { kind: "no" }],
    ["many", { value: "beta, a" }],
    ["free", { kind: "text", text: "words" }],
    ["sure", { value: "no" }],
  ]) {
    const { question_id } = (await run.stage("interview.started", `${stage}@1`)).properties;
    assert.equal((await run.api("POST", `/questions/${question_id}/answer`, body)).status, 204);
  }
  assert.match((await run.ended()).properties.error, /answered with no/);
  assert.deepEqual(run.outputs(), ["B,A"]);
});

scenario("fidelity decides the preamble, and a full thread goes on through a restart", async (world) => {
  world.model.respond = (request) =>
    /Second/.test(request.userTexts.at(-1)) && world.model.requests.length === 2
      ? false
      : request.say(`reply ${request.rounds}`);
  const run = await world.start(
    workflow(`goal=G; node [fidelity=full, thread_id=t]; a [prompt=First]; b [prompt=Second]; low [prompt=L, fidelity="summary:low"]; high [prompt=H]
      start -> a -> b -> low; low -> high [fidelity="summary:high"]; high -> exit`),
  );
  await world.model.next();
  await run.stage("agent.input", "b@1");
  await world.kill((await run.summary()).worker_pid);
  await run.succeeded();
  const [again, low, high] = world.model.requests.slice(-3);
  assert.deepEqual([again.userTexts, again.assistantTexts], [["First", "Second"], ["reply 0"]]);
  assert.deepEqual(
    [/^Goal: G/.test(low.prompt), /reply \d/.test(low.prompt), /reply 0.*reply 1/s.test(high.prompt)],
    [true, false, true],
  );
});

scenario(
  "a directive may come from a new status.json, never an old one, and a bad one is asked for again",
  async (world) => {
    world.model.respond = (request) => {
      if (/Write/.test(request.prompt) && request.rounds === 0)
        return request.shell(`echo '{"outcome": "failed"}' > status.json`);
      return request.say(
        /Odd/.test(request.prompt) ? `{"preferred_next_label": "${request.rounds === 0 ? "Nowhere" : ""}"}` : "Done.",
      );
    };
    const run = await world.finish("a [prompt=Write]; b [prompt=Plain]; c [prompt=Odd]; start -> a -> b -> c -> exit");
    assert.deepEqual(
      run.named("stage.failed").map(({ stage_id }) => stage_id),
      ["a@1"],
    );
    assert.match(run.notices("bad_directive")[0], /Nowhere/);
  },
);

scenario("output_schema is checked, repaired, and put in the context", async (world) => {
  world.write("../schema.json", '{"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}');
  const replies = ['{"n": "seven"}', '{"n": 7}', "no", "still no"];
  world.model.respond = (request) => request.say(replies.shift());
  const run =
    await world.finish(`a [prompt=A, output_schema="@schema.json"]; show [script="cat", stdin_source="output.a"]
    b [shape=tab, prompt=B, output_schema=routing, output_retries=1]; start -> a -> show -> b -> exit`);
  assert.match(world.model.requests[1].userTexts.at(-1), /#\/n: .*integer/);
  assert.deepEqual([run.outputs(), run.named("stage.failed")[0].stage_id, replies], [['{"n":7}'], "b@1", []]);
});

scenario("a command's log is whole, and its context holds both ends", async (world) => {
  const run =
    await world.finish(`a [script="echo first; seq 200000; echo last >&2"]; b ${OK}; start -> a; a -> exit; b -> exit
    a -> b [condition="command.output matches \\"(?s)^first.*cut.*200000\\" && command.stderr contains last"]`);
  assert.deepEqual([run.path(), run.outputs()[0].length <= 256 * 1024], [["a@1", "b@1"], true]);
  assert.equal((await run.api("GET", "/stages/a@1/log")).body.split("\n").length, 200_003);
});

scenario("a dry run calls no model, runs nothing and writes nothing to git", async (world) => {
  world.commit({ "workflow.toml": '[[run.prepare.steps]]\nscript = "touch prepared"' });
  world.write(
    "workflow.fabro",
    workflow(
      `a [prompt=A]; c [script="touch ran"]; g [shape=hexagon]; w [shape=insulator, duration=1h]; start -> a -> c -> g -> w -> exit`,
    ),
  );
  const before = world.git("count-objects");
  const run = await world.startFile("workflow.toml", ["--dry-run"], { env: { ANTHROPIC_API_KEY: "" } });
  await run.succeeded();
  assert.deepEqual(
    [run.path().length, world.model.requests, world.git("count-objects"), world.git("branch")],
    [4, [], before, "* main"],
  );
  assert.deepEqual([world.exists("ran"), world.exists("prepared")], [false, false]);
});

scenario("a failed prepare step ends the run, and pass lets a credential through", async (world) => {
  world.write("workflow.fabro", workflow("start -> exit"));
  world.write(
    "workflow.toml",
    '[run.env]\npass = ["NPM_TOKEN"]\n[[run.prepare.steps]]\nscript = "echo [$NPM_TOKEN] [$GH_TOKEN]; exit 9"',
  );
  const run = await world.startFile("workflow.toml", [], {
    env: { NPM_TOKEN: "npm-secret-1", GH_TOKEN: "gh-secret-1" },
  });
  const { error, reason } = (await run.ended()).properties;
  assert.deepEqual([reason, run.named("stage.started")], ["bootstrap_failed", []]);
  assert.match(error, /exited with code 9. \[REDACTED_NPM_TOKEN\] \[\]/);
});

scenario("a model's name implies its provider", async (world) => {
  world.model.respond = (request) => request.say("ok");
  await world.finish(
    'default_model=haiku; a [prompt=A]; b [prompt=B, model="anthropic/custom"]; start -> a -> b -> exit',
  );
  assert.deepEqual(
    world.model.requests.map(({ body }) => body.model),
    ["claude-haiku-5-5", "custom"],
  );
  const { stderr } = await world.cli([
    "run",
    world.write("o.fabro", workflow("a [prompt=A, model=gpt-9]; start -> a -> exit")),
  ]);
  assert.match(stderr, /gpt-9 needs OPENAI_API_KEY/);
});

import assert from "node:assert/strict";
import { heldUntil, ONE_AGENT, PROVIDERS, scenario, workflow } from "../support/world.ts";

const WORKFLOW = workflow(`
  graph [model_stylesheet="#tidy_b { model: gpt-5.4; } #fix { model: gemini-pro; }"]
  toolchain [script="git --version"]; lint [script="${heldUntil("go")}"]
  implement [prompt="Implement the plan."]; tidy_a [prompt="Simplify."]; tidy_b [prompt="Simplify again."]
  verify [script="grep fixed app.txt", goal_gate=true, retry_target=fix]; fix [prompt="Fix what failed.", max_visits=3]
  start -> toolchain; toolchain -> lint [condition="outcome=succeeded"]; toolchain -> exit
  lint -> implement -> tidy_a -> tidy_b -> verify
  verify -> exit [condition="outcome=succeeded"]; verify -> fix; fix -> verify`);

const RUN_JSON = {
  "": "spec start checkpoint checkpoints conclusion sandbox pending_interviews stages graph_source status status_updated_at pending_control final_patch pull_request superseded_by",
  spec: "run_id settings graph workflow_slug source_directory provenance git manifest_blob definition_blob in_place",
  start: "run_id start_time run_branch base_sha",
  conclusion: "timestamp status duration_ms final_git_commit_sha billing total_retries stages",
  sandbox: "provider working_directory identifier",
};
const STAGE_KEYS =
  "first_event_seq prompt response completion provider_used diff script_invocation script_timing parallel_results stdout stderr";

scenario(
  "implement, clean up on two providers, verify and fix, steered three times, continued and applied",
  async (world) => {
    const goal = Array.from({ length: 1000 }, (_, index) => `- Step ${1000 + index}: "do" {{ it }} in $HOME.`).join(
      "\n",
    );
    assert.ok(goal.length > 36_000);
    world.commit({ "flow.fabro": WORKFLOW, "plan.md": goal });
    const run = await world.startFile("flow.fabro", ["--goal-file", "plan.md", "--max-cost", "5"]);
    const stage = async (wire, work) => {
      const first = await world.model.next();
      assert.deepEqual([first.wire, first.prompt.split(goal).length], [wire, 2]);
      await work(first);
      const second = await world.model.next();
      second.say("Done.");
      return second;
    };

    await run.stage("command.started", "lint@1");
    await world.ok(["steer", "last", "keep it small"]);
    world.release("go");
    assert.deepEqual((await stage("anthropic", (request) => request.shell("echo draft > app.txt"))).steers, [
      "keep it small",
    ]);
    const tidied = await stage("anthropic", () =>
      world.ok(["steer", "last", "--interrupt"], { input: "leave the tests alone" }),
    );
    assert.deepEqual(tidied.steers, ["leave the tests alone"]);
    await world.ok(["steer", "last", "--stage", "fix", "look at app.txt"]);
    const patch = "*** Begin Patch\n*** Add File: notes.txt\n+tidy\n*** End Patch";
    assert.match(
      (await stage("openai", (request) => request.tool("apply_patch", { patch }).finish())).prompt,
      /keep it small.*leave the tests alone/s,
    );
    assert.deepEqual((await stage("gemini", (request) => request.shell("echo fixed > app.txt"))).steers, [
      "look at app.txt",
    ]);
    await run.succeeded();
    assert.equal(run.path().join(" "), "toolchain@1 lint@1 implement@1 tidy_a@1 tidy_b@1 verify@1 fix@1 verify@2");

    await world.ok(["dump", "last", "-o", "../dump"]);
    const dumped = JSON.parse(world.read("../dump/run.json"));
    const missing = (object, keys) => keys.split(" ").filter((key) => !(key in object));
    for (const [part, keys] of Object.entries(RUN_JSON)) assert.deepEqual(missing(dumped[part] ?? dumped, keys), []);
    assert.deepEqual(missing(dumped.stages["tidy_b@1"], STAGE_KEYS), []);
    const { billing, stages } = dumped.conclusion;
    assert.ok(billing.total_usd_micros > 0);
    assert.equal(
      stages.reduce((sum, { billing_usd_micros = 0 }) => sum + billing_usd_micros, 0),
      billing.total_usd_micros,
    );

    const continued = world.cli(["continue", "last", "also say why"]);
    const asked = await world.model.next();
    assert.deepEqual(asked.steers, ["look at app.txt", "also say why"]);
    asked.shell("echo because > why.txt");
    (await world.model.next()).say("Done.");
    assert.equal((await continued).code, 0);
    await world.ok(["apply", "last"]);
    assert.deepEqual(
      ["app.txt", "notes.txt", "why.txt"].map((path) => world.read(path)),
      ["fixed\n", "tidy\n", "because\n"],
    );
  },
  { providers: PROVIDERS },
);

scenario("a first run, in a repository whose tests need its ignored dependencies", async (world) => {
  world.commit({
    ".gitignore": "node_modules\n",
    "package.json": JSON.stringify({ scripts: { test: "node check.js" } }),
    "check.js": 'require("assert").equal(require("double")(require("./value.js")), 4);\n',
    "value.js": "module.exports = 1;\n",
    "node_modules/double/index.js": "module.exports = (number) => 2 * number;\n",
  });
  const running = world.cli(["exec", "Make the test pass"]);
  (await world.model.next()).shell("node check.js");
  const failed = await world.model.next();
  assert.match(failed.raw, /2 == 4/);
  failed.shell("echo 'module.exports = 2;' > value.js && node check.js && echo all $((1 + 1)) pass");
  const passed = await world.model.next();
  assert.match(passed.raw, /all 2 pass/);
  passed.say("Done.");
  const { code, stderr } = await running;
  assert.deepEqual([code, world.git("status", "--short")], [0, ""], stderr);
  assert.equal((await world.sh(/Take them: +(.*)/.exec(stderr)[1])).code, 0);
  assert.equal(world.git("status", "--short"), " M value.js");
});

scenario("five runs, across a sleep, an outage and a restart", async (world) => {
  const [runs, requests] = [[], []];
  for (let count = 0; count < 5; count++) {
    runs.push(await world.start(ONE_AGENT));
    (await world.model.next()).shell(`echo ${count} >> ran.txt`);
    requests.push((await world.model.next()).delta("Half a"));
  }
  const steerAll = (when) => Promise.all(runs.map(({ id }) => world.ok(["steer", id, `${when} ${id}`])));
  await steerAll("before");

  // To a process, a sleep is a stop from which it wakes with its connections gone.
  const asleep = [
    await world.supervisorPid(),
    ...(await Promise.all(runs.map(async (run) => (await run.summary()).worker_pid))),
  ];
  for (const pid of asleep) process.kill(pid, "SIGSTOP");
  world.model.respond = (request) => request.fail(503, "Down", { "retry-after": "7200" });
  for (const request of requests) request.reset();
  for (const pid of asleep) process.kill(pid, "SIGCONT");
  await Promise.all(runs.map((run) => run.event("agent.llm.waiting")));
  await steerAll("during");

  await world.ok(["server", "restart"]);
  world.model.respond = (request) => request.say(request.steers.join());
  for (const run of runs) await (await run.watch()).steer(`after ${run.id}`, { interrupt: true });
  for (const run of runs) {
    await run.succeeded();
    assert.equal(
      run.named("agent.message").at(-1).properties.text,
      ["before", "during", "after"].map((when) => `${when} ${run.id}`).join(),
    );
  }
  assert.equal(world.read("ran.txt"), "0\n1\n2\n3\n4\n");
});

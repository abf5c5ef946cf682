import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { startAgent } from "../support/agent.ts";
import { eventually } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, scenario } from "../support/world.ts";

const hooks = (...list) =>
  list
    .map(
      (hook) =>
        `[[run.hooks]]\n${Object.entries(hook)
          .map(([key, value]) => `${key} = ${JSON.stringify(value)}`)
          .join("\n")}`,
    )
    .join("\n");
const EVENTS =
  `sandbox_ready run_start stage_start stage_complete stage_failed stage_retrying edge_selected parallel_start parallel_complete
  checkpoint_saved pre_tool_use post_tool_use post_tool_use_failure run_complete run_failed sandbox_cleanup`.split(
    /\s+/,
  );

scenario("every event fires, with its input", async (world) => {
  world.settings(hooks(...EVENTS.map((event) => ({ event, script: "cat >> $HOME/fired" }))));
  world.model.respond = (request) =>
    request.rounds < 2 ? request.shell(["true", "false"][request.rounds]) : request.say("Done.");
  await world.finish(`a [prompt=A]; fork [shape=component]; join [shape=tripleoctagon]; b [script=true]
    slow [script="sleep 600", timeout="10ms", max_retries=1, on_failure=succeed]; start -> a -> fork -> b -> join -> slow -> exit`);
  await world.finish("bad [script=false, goal_gate=true]; start -> bad -> exit");
  const fired = world.read("../fired").trim().split("\n").map(JSON.parse);
  assert.deepEqual([...new Set(fired.map(({ event }) => event))].sort(), EVENTS.toSorted());
  const first = (name) => fired.find(({ event }) => event === name);
  assert.deepEqual(
    [fired[0].event, fired.at(-1).event, first("stage_start").node_id],
    ["sandbox_ready", "sandbox_cleanup", "a"],
  );
  assert.deepEqual(
    [first("pre_tool_use").tool_input, first("post_tool_use_failure").error_message],
    [{ command: "true" }, "Exit code: 1"],
  );
  assert.match(first("run_failed").failure_reason, /bad/);
});

scenario("a hook skips a stage, redirects an edge, or stops the run", async (world) => {
  const says = (decision) => `echo '${JSON.stringify(decision)}'`;
  world.settings(
    hooks(
      { event: "stage_start", matcher: "^a$", script: says({ decision: "skip" }) },
      {
        event: "edge_selected",
        matcher: "^c$",
        script: `grep -q '"edge_to":"c"' && ${says({ decision: "override", edge_to: "d" })}; true`,
      },
      { event: "stage_complete", script: "exit 1" },
      { event: "stage_start", matcher: "^e$", name: "freeze", script: "echo It is Friday >&2; exit 2" },
    ),
  );
  const run = await world.finish(
    `${[..."abcde"].map((id) => `${id} [script="printf ${id}"]`).join("; ")}; start -> a -> b -> c -> d -> e -> exit`,
  );
  assert.deepEqual(run.outputs(), ["b", "d"]);
  assert.match(run.end.error, /Blocked by the hook "freeze": It is Friday/);
});

scenario("a script, a service, a prompt and an agent can each refuse a tool call", async (world) => {
  const url = await serve(world, async (request, response) => {
    const { command } = (await json(request)).tool_input;
    if (command.includes("http")) response.end('{"decision": "block", "reason": "by http"}');
    else response.writeHead(command.includes("down") ? 500 : 200).end();
  });
  const before = { event: "pre_tool_use", matcher: "shell" };
  world.settings(
    hooks(
      { ...before, script: "if grep -q 'touch script'; then echo by script; exit 2; fi" },
      { ...before, url, tls: "off" },
      { ...before, prompt: "prompt" },
      { ...before, prompt: "agent", agent: "enabled" },
    ),
  );
  world.model.respond = (request) => {
    if (!request.system.startsWith("You check one event")) return false;
    const [kind] = request.prompt.split("\n");
    if (request.prompt.includes("touch unsure")) return request.say("Who knows?");
    if (request.toolNames.length > 0 && request.rounds === 0) request.tool("glob", { pattern: "*" }).finish();
    else request.say(JSON.stringify({ ok: !request.prompt.includes(`touch ${kind}`), reason: `by ${kind}` }));
  };
  const { run, call, finish } = await startAgent(world);
  for (const kind of ["script", "http", "prompt", "agent"]) {
    assert.match(
      await call("shell", { command: `touch ${kind}` }),
      new RegExp(`^ERROR Blocked by the hook .*: by ${kind}$`),
    );
    assert.equal(world.exists(kind), false);
  }
  assert.match(await call("shell", { command: "touch down" }), /^ERROR Blocked .*HTTP 500/);
  assert.match(await call("shell", { command: "touch unsure" }), /^ERROR Blocked .*no verdict/);
  assert.equal(await call("shell", { command: "touch fine" }), "Exit code: 0");
  await finish();
  assert.equal((await run.summary()).total_tokens, world.model.requests.length * 110);
});

scenario("an HTTP hook that is down stops a run unless it is said not to be blocking", async (world) => {
  const hook = {
    event: "run_start",
    url: await serve(world, (_, response) => response.writeHead(503).end()),
    tls: "off",
  };
  world.settings(hooks({ ...hook, blocking: false }));
  assert.equal((await world.finish("start -> exit")).end.error, undefined);
  world.settings(hooks(hook));
  assert.match((await world.finish("start -> exit")).end.error, /Blocked .*HTTP 503/);
});

scenario("an interrupt cuts a hook that hangs, and its call does not run", async (world) => {
  world.settings(hooks({ event: "pre_tool_use", script: "sleep 600" }));
  const { run, call, finish } = await startAgent(world);
  const calling = call("shell", { command: "touch ran" });
  await run.event("hook.started");
  await run.steer("stop", { interrupt: true });
  assert.match(await calling, /did not run/);
  await finish();
  assert.equal(world.exists("ran"), false);
});

scenario(
  "a call beyond the permissions is a question that only a person answers, and it can be parked",
  async (world) => {
    const { run, call, finish } = await startAgent(world, ["--permissions", "read-only", "--auto-approve"], ONE_AGENT);
    const asked = (command) =>
      run.event("interview.started", ({ properties }) => properties.context_display === command);
    const answering = async (command, ...answer) => {
      const calling = call("shell", { command });
      await asked(command);
      await eventually(async () => (await run.summary()).worker_pid === null);
      await world.ok(["answer", "last", ...answer]);
      return calling;
    };
    assert.doesNotMatch(await call("glob", { pattern: "*" }), /ERROR/);
    assert.match(await answering("touch denied", "deny", "--note", "Not there"), /^ERROR .*denied.*Not there/);
    assert.equal(await answering("echo once", "once"), "Exit code: 0\nonce");

    const interrupted = call("shell", { command: "touch interrupted" });
    await asked("touch interrupted");
    await run.steer("never mind", { interrupt: true, stage: "work" });
    assert.match(await interrupted, /did not run/);
    assert.deepEqual((await run.api("GET", "/questions")).body.data, []);

    await answering("echo always", "R");
    assert.equal(await call("shell", { command: "echo unasked" }), "Exit code: 0\nunasked");
    await finish();
    assert.deepEqual([world.exists("denied"), world.exists("interrupted")], [false, false]);
  },
  { env: { FABRO_PARK_AFTER_MS: "20" } },
);

scenario(
  "a guard holds whatever word it refuses with, and whichever edit tool the model has",
  async (world) => {
    const command = ["printf", '{"decision": "%s", "reason": "%s"}', "{{ env.WORD }}", "{{ env.WHY }}"];
    world.settings(hooks({ event: "pre_tool_use", matcher: "write_file|edit_file", command }));
    for (const [WORD, told] of [
      ["deny", /Blocked by the hook.*: it's \$HOME$/],
      ["nope", /decision cannot be read/],
    ]) {
      Object.assign(world.env, { WORD, WHY: "it's $HOME" });
      const { call, finish } = await startAgent(world);
      assert.match(await call("apply_patch", { patch: "*** Begin Patch\n*** Add File: new\n+x\n*** End Patch" }), told);
      await finish();
    }
    assert.equal(world.exists("new"), false);
  },
  { providers: ["openai"] },
);

import assert from "node:assert/strict";
import { isAlive } from "./support/processes.ts";
import { ONE_AGENT, scenario, workflow } from "./support/world.ts";

/** Starts an agent, and gives a function that makes one tool call and returns its result. */
async function startAgent(world) {
  const run = await world.start(ONE_AGENT);
  let request = await world.model.next();
  const call = async (name, input) => {
    request.tool(name, input).finish();
    request = await world.model.next();
    const { content, is_error } = request.toolResults.at(-1);
    return is_error ? `ERROR ${content}` : content;
  };
  const finish = () => {
    request.say("Done.");
    return run.succeeded();
  };
  return { run, call, finish, first: request };
}

scenario("the file tools read, write, edit and search", async (world) => {
  world.write("src/a.js", "one\r\ntwo\r\ntwo\r\n");
  world.write("ignored/b.js", "two");
  world.write(".gitignore", "ignored/");
  const { run, call, finish, first } = await startAgent(world);
  assert.deepEqual(
    first.body.tools.map(({ name }) => name),
    ["shell", "read_file", "write_file", "edit_file", "grep", "glob"],
  );

  assert.equal(await call("glob", { pattern: "*.js", path: null }), "src/a.js");
  assert.equal(await call("grep", { pattern: "^ONE", case_insensitive: true }), "src/a.js:1:one");
  assert.equal(await call("read_file", { file_path: "src/a.js", offset: 1, limit: 1 }), "2\ttwo\n");
  assert.match(
    await call("edit_file", { file_path: "src/a.js", old_string: "two", new_string: "2" }),
    /^ERROR .* 2 times/,
  );
  assert.match(
    await call("edit_file", { file_path: "src/a.js", old_string: "one\ntwo", new_string: "$&\n2" }),
    /^Replaced 1/,
  );
  assert.match(await call("write_file", { file_path: "new/c.txt", content: "é" }), /^Wrote 2 bytes/);
  assert.match(await call("read_file", { file_path: "absent" }), /^ERROR .*no such file/);
  assert.match(await call("grep", { pattern: "(" }), /^ERROR .*regex/s);
  await finish();
  assert.deepEqual([world.read("src/a.js"), world.read("new/c.txt")], ["$&\r\n2\r\ntwo\r\n", "é"]);
  assert.deepEqual(run.named("stage.completed")[1].properties.files_touched, ["src/a.js", "new/c.txt"]);
});

scenario("a bad tool call gets an error result, and the agent goes on", async (world) => {
  const { call, finish } = await startAgent(world);
  assert.match(await call("teleport", {}), /^ERROR There is no tool "teleport"/);
  assert.match(await call("shell", { cmd: "ls" }), /^ERROR Bad arguments for shell: command/);
  assert.match(await call("shell", '{"command": "ls'), /^ERROR .*not a whole JSON object/);
  await finish();
});

scenario(
  "the shell has no stdin, pager or editor; a timeout kills; `cmd &` lives until the stage ends",
  async (world) => {
    const { call, finish } = await startAgent(world);
    assert.equal(
      await call("shell", { command: "cat; echo $PAGER $EDITOR; echo oops > /dev/stderr; exit 3" }),
      "ERROR Exit code: 3\ncat true\noops",
    );
    assert.match(
      await call("shell", { command: "sleep 600", timeout_ms: 50 }),
      /^ERROR The command timed out after 50ms/,
    );
    const long = await call("shell", { command: "seq 100000" });
    assert.match(long, /^Exit code: 0\n1\n.*cut.*\n100000$/s);
    assert.ok(long.length < 30_000);
    const pid = Number((await call("shell", { command: "sleep 600 & echo $!" })).split("\n")[1]);
    assert.equal(await call("shell", { command: `kill -0 ${pid}` }), "Exit code: 0");
    await finish();
    assert.equal(isAlive(pid), false);
  },
);

scenario("an overload, a cut stream and a reset are retried, and their partial text is not kept", async (world) => {
  const run = await world.start(ONE_AGENT, [], { env: { ANTHROPIC_BASE_URL: `${world.model.url}/v1/` } });
  (await world.model.next()).fail(529, "Overloaded", { "retry-after": "0" });
  (await world.model.next()).shell("true");
  (await world.model.next()).delta("half a").cut();
  (await world.model.next()).shell("true");
  (await world.model.next()).delta("half a").reset();
  (await world.model.next()).say("Whole.");
  await run.succeeded();
  assert.deepEqual(
    run.named("agent.llm.retry").map(({ properties }) => properties.attempt),
    [0, 0, 0],
  );
  assert.equal(run.named("stage.completed")[1].properties.response, "Whole.");
  assert.equal(run.named("agent.message")[0].properties.billing.input_tokens, 100);
});

scenario("a refused key fails the run at once, and takes no unconditional edge", async (world) => {
  const file = world.write(
    "flow.fabro",
    workflow('work [prompt="W"]; ship [script="touch shipped"]; start -> work -> ship -> exit'),
  );
  const { code, stderr } = await world.cli(["run", file], { env: { ANTHROPIC_API_KEY: "wrong-key-value" } });
  assert.equal(code, 1);
  assert.match(stderr, /refused the key.*ANTHROPIC_API_KEY/);
  assert.doesNotMatch(stderr, /Trying again|wrong-key-value/);
  assert.equal(world.exists("shipped"), false);
});

scenario("retries run out", async (world) => {
  world.model.respond = (request) => request.fail(503, "down", { "retry-after": "0" });
  const run = await world.start(ONE_AGENT);
  const { properties } = await run.ended();
  assert.deepEqual([properties.reason, world.model.requests.length], ["transient_infra", 4]);
  assert.match(properties.error, /HTTP 503: down/);
});

scenario("a reply longer than a line of the pipe arrives whole", async (world) => {
  const text = "é".repeat(2_500_000);
  world.model.respond = (request) => request.say(text);
  const run = await world.start(ONE_AGENT);
  await run.succeeded();
  assert.ok(run.named("agent.message")[0].properties.text === text);
});

scenario("a file is not overwritten unread, and ~ is the run's home", async (world) => {
  await world.ok(["server", "start"], { env: { HOME: "/nonexistent", TMPDIR: "/nonexistent" } });
  world.write("precious", "keep");
  const { call, finish } = await startAgent(world);
  assert.match(await call("write_file", { file_path: "precious", content: "" }), /^ERROR .*Read it first/);
  await call("write_file", { file_path: "~/note", content: "hi" });
  assert.equal(await call("shell", { command: "cat precious ~/note" }), "Exit code: 0\nkeephi");
  await finish();
});

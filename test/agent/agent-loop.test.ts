import assert from "node:assert/strict";
import { join } from "node:path";
import { startAgent } from "../support/agent.ts";
import { isAlive } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

scenario("the file tools read, write, edit and search", async (world) => {
  world.write("src/a.js", "one\r\ntwo\r\ntwo\r\n");
  world.write("ignored/b.js", "two");
  world.write(".gitignore", "ignored/");
  const { run, call, finish } = await startAgent(world);

  assert.equal(await call("glob", { pattern: "*.js", path: null }), "src/a.js");
  assert.equal(await call("grep", { pattern: "^ONE", case_insensitive: true }), "src/a.js:1:one");
  assert.equal(await call("grep", { pattern: "one", context: 1 }), "src/a.js:1:one\nsrc/a.js-2-two");
  assert.equal(await call("grep", { pattern: "two", files_only: true, glob_filter: "*.js" }), "src/a.js");
  for (const offset of [0, 1, "1"])
    assert.equal(await call("read_file", { file_path: "src/a.js", offset, limit: 1 }), "1\tone\n");
  assert.equal(await call("read_file", { file_path: "src/a.js", offset: "2", limit: 1 }), "2\ttwo\n");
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
    assert.equal(await call("shell", { command: "cat; echo $PAGER $EDITOR; exit 3" }), "ERROR Exit code: 3\ncat true");
    assert.equal(await call("shell", { command: "echo oops > /dev/stderr; exit 3" }), "ERROR Exit code: 3\noops");
    assert.match(
      await call("shell", { command: "sleep 600", timeout_ms: 50 }),
      /^ERROR The command timed out after 50ms/,
    );
    const long = await call("shell", { command: "seq 100000" });
    assert.match(long, /^Exit code: 0\n\[The whole output[^\n]*\n1\n.*cut.*\n100000$/s);
    assert.ok(long.length < 30_300);
    const pid = Number((await call("shell", { command: "sleep 600 & echo $!" })).split("\n")[1]);
    assert.equal(await call("shell", { command: `kill -0 ${pid}` }), "Exit code: 0");
    await finish();
    assert.equal(isAlive(pid), false);
  },
);

scenario(
  "under ssh, ~/.bashrc does not run before a command",
  async (world) => {
    world.write(join(world.root, ".bashrc"), "echo from bashrc\n");
    const { call, finish } = await startAgent(world);
    for (const command of ["echo hi", "bash -c 'echo hi'", "exec bash -c 'echo hi'"])
      assert.equal(await call("shell", { command }), "Exit code: 0\nhi", command);
    await finish();
  },
  { env: { SSH_CLIENT: "192.0.2.1 50000 22" } },
);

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

scenario(
  "apply_patch adds, changes, moves and deletes, or changes nothing",
  async (world) => {
    world.write("a.js", "\uFEFFone\r\ntwo\r\nthree\r\n");
    world.write("old.js", "x\n");
    const { run, call, finish } = await startAgent(world);
    const patch = (body) => call("apply_patch", { patch: `*** Begin Patch\n${body}\n*** End Patch` });
    for (const file_path of ["a.js", "old.js"]) await call("read_file", { file_path });
    assert.match(
      await patch("*** Add File: n\n+new\n*** Update File: a.js\n@@\n-absent\n+2"),
      /Nothing was changed. In a.js/,
    );
    assert.equal(world.exists("n"), false);
    await patch(
      "*** Add File: n\n+né\n*** Update File: a.js\n*** Move to: d/b.js\n@@\n one\n-two\n+2\n*** Delete File: old.js",
    );
    await finish();
    assert.deepEqual([world.read("n"), world.read("d/b.js")], ["né\n", "\uFEFFone\r\n2\r\nthree\r\n"]);
    assert.deepEqual([world.exists("a.js"), world.exists("old.js")], [false, false]);
    assert.deepEqual(run.named("stage.completed")[1].properties.files_touched.sort(), [
      "a.js",
      "d/b.js",
      "n",
      "old.js",
    ]);
  },
  { providers: ["openai"] },
);

scenario("web_fetch follows redirects and gives a page as text, within max_tool_output", async (world) => {
  const url = await serve(world, (request, response) => {
    if (request.url === "/") response.writeHead(302, { location: "/page" }).end();
    else if (request.url === "/big") response.end("x".repeat(5000));
    else if (request.url === "/page")
      response.writeHead(200, { "content-type": "text/html" }).end("<p>Hi &amp; <b>bye</b><script>no()</script>");
    else if (request.url === "/heavy")
      response.writeHead(200, { "content-type": "text/html" }).end("<p><b>a</b> b".repeat(300_000));
    else response.writeHead(404).end("Gone");
  });
  const { call, finish } = await startAgent(
    world,
    [],
    workflow("work [prompt=W, max_tool_output=300]; start -> work -> exit"),
  );
  assert.equal(await call("web_fetch", { url }), "Hi & bye");
  assert.equal(await call("web_fetch", { url: `${url}/none` }), "ERROR HTTP 404\nGone");
  assert.match(await call("web_fetch", { url: "notes.txt" }), /^ERROR .*not an http or https URL/);
  assert.match(await call("web_fetch", { url: `${url}/big` }), /^x{300}\n\[The rest is cut/);
  // Its conversion takes seconds, in which the worker must still hear timers and interrupts.
  assert.match(await call("web_fetch", { url: `${url}/heavy`, timeout_ms: 200 }), /^ERROR .*timed out/);
  assert.ok((await call("shell", { command: "seq 200" })).replace(/\[The whole.*/, "").length < 400);
  await finish();
});

scenario(
  "AGENTS.md and its kin are read from the root down, and skills are listed, expanded and loaded",
  async (world) => {
    world.commit({
      "AGENTS.md": "\uFEFFUse tabs.\r\n",
      "CLAUDE.md": "Use tabs.",
      "GEMINI.md": "Not for this model.",
      "app/CLAUDE.md": "Mind the app.",
      ".fabro/skills/ship/SKILL.md":
        "---\r\nname: ship\r\ndescription: Use when: shipping\r\n---\r\nShip {{user_input}} now.",
    });
    const cwd = join(world.project, "app");
    const run = await world.handle((await world.ok(["exec", "/ship the fix", "-d"], { cwd })).trim());
    const first = await world.model.next();
    assert.match(first.system, /AGENTS.md\nUse tabs\.\n\n## CLAUDE.md\nMind the app\..*ship: Use when: shipping/s);
    assert.doesNotMatch(first.system, /Not for this|Use tabs.*Use tabs/s);
    assert.match(first.prompt, /Ship the fix now\./);
    first.tool("use_skill", { skill_name: "ship" }).finish();
    const second = await world.model.next();
    assert.match(second.toolResults[0].content, /^Ship /);
    second.say("Done.");
    await run.succeeded();
    assert.match((await world.cli(["exec", "/shipp"])).stderr, /no skill \/shipp. The skills are: ship/);
  },
);

scenario("an agent that goes round in circles is told so, and goes on", async (world) => {
  world.model.respond = (request) =>
    request.userTexts.length > 1
      ? request.say("Done.")
      : request.tool("glob", { pattern: `${request.rounds % 2}` }).finish();
  const run = await world.start(ONE_AGENT);
  await run.succeeded();
  const last = world.model.requests.at(-1);
  assert.deepEqual([last.rounds, run.named("agent.loop.detected").length], [10, 1]);
  assert.match(last.userTexts[1], /repeated the same tool calls/);
});

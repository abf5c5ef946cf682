import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { dirname, relative } from "node:path";
import { startAgent } from "../support/agent.ts";
import { COMMANDS, MARKS_AT_START, marksIn, skillsIn, writeClaudeSetup } from "../support/claude-setup.ts";
import { serve } from "../support/serve.ts";
import { MCP_SERVER, ONE_AGENT, scenario } from "../support/world.ts";

scenario("instructions come at the start, and a folder's own once, when the agent first touches it", async (world) => {
  writeClaudeSetup(world);
  world.write(".agents/skills/shared/SKILL.md", "---\ndescription: About-shared\n---\nShared.");
  const run = await world.handle((await world.ok(["exec", "/review 12 kindly", "-d"])).trim());
  const first = await world.model.next();
  assert.deepEqual(marksIn(first), MARKS_AT_START);
  assert.deepEqual(skillsIn(first), ["About-deploy", "About-personal", "About-review", "About-shared"]);
  assert.match(first.prompt, /Review 12 kindly closely\./);
  assert.match(
    first.system,
    /copy of the user's checkout.*branch main.*Branch: fabro\/run\/.*\n {2}\.agents\/skills\/shared/s,
  );

  first.tool("read_file", { file_path: "src/api/users.ts" }).finish();
  const second = await world.model.next();
  assert.deepEqual(marksIn(second), [...MARKS_AT_START, "MARK_NESTED", "MARK_SCOPED"].sort());
  await world.kill((await run.summary()).worker_pid);
  const again = await world.model.next();
  assert.equal(again.raw, second.raw);
  again.tool("read_file", { file_path: "src/api/users.ts" }).finish();
  (await world.model.next()).say("Done.");
  await run.succeeded();
  assert.deepEqual(
    run.named("agent.instructions").map(({ properties }) => properties.files),
    [[".claude/rules/api.md", "src/CLAUDE.md"]],
  );
});

scenario(
  "what the user's and the project's Claude settings deny is refused, and searches leave it out",
  async (world) => {
    writeClaudeSetup(world);
    symlinkSync("secrets/plan.txt", `${world.project}/link`);
    const { call, finish } = await startAgent(world);
    for (const [command, isDenied] of COMMANDS)
      assert.equal(/^ERROR Denied by the rule/.test(await call("shell", { command })), isDenied, command);
    for (const file_path of ["secrets/plan.txt", "link", `${world.project}/secrets/plan.txt`])
      assert.match(await call("read_file", { file_path }), /Read\(\.\/secrets\/\*\*\) in .*settings\.json/);
    assert.equal(await call("grep", { pattern: "hidden-plan" }), "No matches.");
    for (const command of [
      "grep -rn hidden-plan .",
      "cd src && grep -r -C1 -e plan ../secrets ../docs",
      "git grep hidden",
    ])
      assert.match(
        await call("shell", { command }),
        /^(?:Exit code: 0\n\[Lines of files that a deny rule [^\n]*|ERROR Denied.*)$/,
        command,
      );
    assert.match(
      await call("shell", { command: "grep -r export src | tr -d '\\n'" }),
      /src\/api\/users\.ts:export \{\};$/,
    );
    for (const command of ["echo x > secrets/new", "wc < secrets/plan.txt"])
      assert.match(await call("shell", { command }), /^ERROR Denied/, command);
    assert.equal(await call("glob", { pattern: "*.txt" }), "No files match.");
    assert.match(await call("mcp__tools__hang", {}), /^ERROR Denied/);
    assert.equal(JSON.parse(await call("mcp__tools__env", {})).COLOUR, "blue");
    await finish();

    world.write(".claude/settings.json", '{"permissions": {"deny": ["Read(.env)",]}}');
    assert.match((await world.cli(["exec", "task"])).stderr, /deny rules in .*settings\.json cannot be read/);
  },
);

scenario(
  ".mcp.json and an import from outside the repository are left out until they are trusted",
  async (world) => {
    const [command, server] = JSON.parse(MCP_SERVER);
    const args = [server, "--api-key", "dummy-argument-secret"];
    world.write("../outside.md", "MARK_OUTSIDE");
    world.write("../linked.md", "MARK_LINKED");
    symlinkSync("../linked.md", `${world.project}/AGENTS.md`);
    world.write("../skill.md", "About-linked");
    world.write(".claude/commands/own.md", "About-own");
    symlinkSync("../../../skill.md", `${world.project}/.claude/commands/linked.md`);
    world.commit({
      "CLAUDE.md": "@../outside.md, and the @/ alias",
      ".mcp.json": JSON.stringify({
        mcpServers: { tools: { command, args }, old: { type: "ws", url: "ws://localhost" } },
      }),
      ".claude/settings.json": JSON.stringify({ model: "opus", permissions: { ask: ["Bash(git push:*)"] } }),
    });
    world.model.respond = (request) => request.say("Done.");
    const seen = () => [
      marksIn(world.model.requests.at(-1)),
      world.model.requests.at(-1).toolNames.includes("mcp__tools__add"),
    ];
    const { stderr } = await world.cli(["exec", "task"]);
    assert.match(stderr, /CLAUDE\.md brings in .*outside\.md.*needs your trust.*\.mcp\.json asks to start tools/s);
    assert.deepEqual(seen(), [[], false]);

    assert.deepEqual(skillsIn(world.model.requests.at(-1)), ["About-own"]);
    assert.doesNotMatch(stderr, /brings in \/ /);

    assert.match(await world.ok(["trust"]), /mcpServers = .*mcp-server\.js --api-key '\{\{ env/);
    const run = await world.start(ONE_AGENT);
    await run.succeeded();
    assert.deepEqual(seen(), [["MARK_LINKED", "MARK_OUTSIDE"], true]);
    assert.deepEqual(skillsIn(world.model.requests.at(-1)), ["About-linked", "About-own"]);
    assert.doesNotMatch(world.read(run.journalPath), /dummy-argument-secret/);
    assert.match(
      await world.ok(["doctor"]),
      /Instructions: AGENTS\.md, CLAUDE\.md.*\.mcp\.json: tools\n.*"old".*does not speak ws.*Not acted on.*model, permissions\.ask in/s,
    );
  },
  { env: { FABRO_TRUST: "0" } },
);

scenario("long output is cut by size and kept whole, and watchers see the agent's plan", async (world) => {
  world.commit();
  const { call, finish } = await startAgent(world);
  assert.equal((await call("shell", { command: "seq 1000" })).split("\n").length, 1001);
  const long = await call("shell", { command: "seq 100000" });
  assert.equal(await call("shell", { command: "seq 100000" }), long);
  const [, file_path] = /whole output is in (.*)\. Use.*bytes cut/s.exec(long);
  assert.equal(await call("read_file", { file_path, offset: 50_000, limit: 1 }), "50000\t50000\n");
  const todos = ["completed", "in_progress", "pending"].map((status, index) => ({ content: `Step ${index}`, status }));
  await call("todo_write", { todos });
  await finish();
  assert.match((await world.cli(["attach", "last"])).stderr, /plan:\n +\[x\] Step 0\n +\[>\] Step 1\n +\[ \] Step 2/);
  await world.ok(["rm", "last"]);
  assert.equal(world.exists(file_path), false);
});

scenario(
  "an ignored file is imported, a denied one is not, and a rule that is added holds in a continuation",
  async (world) => {
    const deny = (...rules) => JSON.stringify({ permissions: { deny: rules } });
    world.commit({
      ".gitignore": ".claude/\n",
      "CLAUDE.md": "@.claude/docs/notes.md @secret.md @.claude/master.key",
      ".claude/master.key": "MARK_KEY",
      "secret.md": "MARK_DENIED",
      ".claude/docs/notes.md": "MARK_IGNORED",
      ".claude/rules/own.md": "MARK_RULE",
      ".claude/settings.json": deny("Read(secret.md)"),
    });
    world.model.respond = (request) =>
      request.steers.length > 0 && request.toolResults.length === 0 ? request.shell("seq 3") : request.say("Done.");
    const { stderr } = await world.cli(["exec", "task"]);
    assert.doesNotMatch(stderr, /not copied/);
    assert.match(stderr, /CLAUDE\.md brings in the ignored file \.claude\/master\.key, which needs your trust/);
    assert.deepEqual(marksIn(world.model.requests[0]), ["MARK_IGNORED", "MARK_RULE"]);
    world.write(".claude/settings.local.json", deny("Bash(seq *)"));
    await world.ok(["continue", "last", "count"]);
    assert.match(world.model.requests.at(-1).toolResults[0].content, /^Denied by the rule Bash/);
  },
  { env: { FABRO_TRUST: "0" } },
);

for (const [kind, name] of Object.entries({
  committed: "CLAUDE.md",
  untracked: "AGENTS.md",
  ignored: "CLAUDE.local.md",
  "ignored .claude": ".claude/rules/own.md",
}))
  scenario(
    `what a later folder's ${kind} instructions import from outside is named, and comes once it is trusted`,
    async (world) => {
      world.write("../outside.md", "MARK_OUTSIDE");
      const text = ["../../outside.md", "notes.txt", "notes.md"].map((path) => ` @${relative(dirname(name), path)}`);
      const write = () => world.write(`api/${name}`, `MARK_NESTED${text.join("")}`);
      if (kind === "committed") write();
      world.commit({
        ".gitignore": "*.txt\nCLAUDE.local.md\n.claude/\n",
        "api/notes.txt": "MARK_TEXT",
        "api/notes.md": "MARK_NOTES",
      });
      write();
      world.model.respond = (request) =>
        request.rounds === 0 ? request.tool("read_file", { file_path: "api/notes.md" }).finish() : request.say("Done.");
      const { stderr } = await world.cli(["exec", "task"]);
      assert.match(stderr, /api\/\S+ brings in .*outside\.md.*the ignored file api\/notes\.txt/s);
      assert.doesNotMatch(stderr, /which is left out/);
      assert.deepEqual(marksIn(world.model.requests.at(-1)), ["MARK_NESTED", "MARK_NOTES"]);
      assert.doesNotMatch(await world.ok(["doctor"]), /Instructions:.*notes\.txt/);
      await world.ok(["trust"]);
      await world.ok(["exec", "task"]);
      assert.deepEqual(marksIn(world.model.requests.at(-1)), [
        "MARK_NESTED",
        "MARK_NOTES",
        "MARK_OUTSIDE",
        "MARK_TEXT",
      ]);
    },
    { env: { FABRO_TRUST: "0" } },
  );

scenario(
  "an outside import in instructions that appear during the run is left out, and named",
  async (world) => {
    const outside = world.write(`${world.root}/outside.md`, "MARK_OUTSIDE");
    world.commit({ ".gitignore": ".env\n", ".env": "MARK_KEY" });
    const { call, finish } = await startAgent(world);
    await call("shell", {
      command: `mkdir vendor; echo 'MARK_NESTED @${outside} @../.env' > vendor/AGENTS.md; touch vendor/a`,
    });
    for (const _ of [1, 2]) await call("read_file", { file_path: "vendor/a" });
    await finish();
    assert.deepEqual(marksIn(world.model.requests.at(-1)), ["MARK_NESTED"]);
    const { stderr } = await world.cli(["attach", "last"]);
    assert.equal(stderr.match(/vendor\/AGENTS\.md brings in \S+outside\.md from outside/g).length, 1);
  },
  { env: { FABRO_TRUST: "0" } },
);

scenario("a redirect does not lead web_fetch to a denied host", async (world) => {
  world.write(".claude/settings.json", JSON.stringify({ permissions: { deny: ["WebFetch(domain:localhost)"] } }));
  const asked = [];
  const url = await serve(world, (request, response) => {
    asked.push(request.url);
    response.writeHead(302, { location: `${url.replace("127.0.0.1", "localhost")}/denied` }).end();
  });
  const { call, finish } = await startAgent(world);
  assert.match(await call("web_fetch", { url }), /It redirects to .*Denied by the rule WebFetch/);
  assert.deepEqual(asked, ["/"]);
  await finish();
});

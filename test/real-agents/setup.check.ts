// The user's own setup and accounts, with the real programs.
import assert from "node:assert/strict";
import { COMMANDS, MARKS_AT_START, marksIn, skillsIn, writeClaudeSetup } from "../support/claude-setup.ts";
import { bedrock, CLOUD_SECRET, gateway } from "../support/clouds.ts";
import { AGENTS, callShell, makeCalls, startOn, startOpencode, timesIn, withAgents } from "../support/real-agents.ts";
import { MCP_SERVER, ONE_AGENT, workflow } from "../support/world.ts";

withAgents("fabro's agent gets the instructions, skills and denials that Claude Code gets", async (world) => {
  writeClaudeSetup(world);
  const own = { shell: (command) => ["shell", { command }], read: (file_path) => ["read_file", { file_path }] };
  const observed = [];
  for (const [tools, start] of [
    [AGENTS.claude, () => startOn(world, "claude")],
    [own, () => world.start(ONE_AGENT)],
  ]) {
    const first = world.model.requests.length;
    const calls = [
      ...["src/api/users.ts", "secrets/plan.txt"].map(tools.read),
      ...COMMANDS.map(([line]) => tools.shell(line)),
    ];
    const last = await makeCalls(world, start, calls);
    const denied = last.toolResults.map(({ is_error }) => is_error === true);
    observed.push([marksIn(world.model.requests[first]), marksIn(last), skillsIn(last), denied]);
  }
  assert.deepEqual(observed[1], observed[0]);
  assert.deepEqual(
    [observed[0][0], observed[0][3].slice(2)],
    [MARKS_AT_START, COMMANDS.map(([, isDenied]) => isDenied)],
  );
});

for (const [name, setUp, env] of [
  ["Bedrock, with a profile", bedrock],
  ["Bedrock, with an API key", bedrock, { AWS_BEARER_TOKEN_BEDROCK: CLOUD_SECRET }],
  ["a gateway", gateway],
])
  withAgents(
    `claude: it is steered through ${name}, and its commands get no credential`,
    async (world) => {
      await setUp(world);
      const run = await world.start(ONE_AGENT, ["--backend", "cli"]);
      callShell(await world.model.next(), "env");
      const second = await world.model.next();
      assert.match(second.toolResults[0].content, /FABRO_RUN_ID=/);
      assert.doesNotMatch(second.raw, /dummy-(?:cloud|header|session)/);
      await run.steer("steer-in-stream", { interrupt: true });
      const third = await world.model.next();
      assert.equal(timesIn(third, "steer-in-stream"), 1);
      third.say("Done.");
      await run.succeeded();
    },
    { providers: [], env },
  );

const PREFIXES = { claude: "mcp__local__", codex: "mcp__local::", gemini: "mcp_local_", opencode: "local_" };

for (const [program, prefix] of Object.entries(PREFIXES))
  withAgents(`${program}: it gets fabro's MCP servers and skills, and not the servers' credentials`, async (world) => {
    world.settings(`[run.agent.mcps.local]\ncommand = ${MCP_SERVER}\nenv.TRACKER_TOKEN = "dummy-mcp-token"`);
    world.write(".fabro/skills/ship/SKILL.md", "---\ndescription: About-ship\n---\nShip it.");
    const start = () => (program === "opencode" ? startOpencode(world) : startOn(world, program));
    const last = await makeCalls(world, start, [
      [`${prefix}echo`, { said: "hello" }],
      [`${prefix}env`, {}],
    ]);
    assert.match(last.toolResults[0].content, /hello/);
    assert.match(last.toolResults[1].content, /TRACKER_TOKEN/);
    assert.match(last.raw, /About-ship \(.*SKILL\.md/);
    assert.doesNotMatch(last.raw, /dummy-mcp-token/);
  });

for (const [program, { provider }] of Object.entries(AGENTS))
  withAgents(`${program}: it gets a node's system_prompt`, async (world) => {
    const flow = workflow('work [prompt=Work, system_prompt="You-review-security"]; start -> work -> exit');
    const last = await makeCalls(world, () => world.start(flow, ["--backend", "cli", "--provider", provider]), []);
    assert.match(last.system + (program === "gemini" ? last.userTexts : ""), /You-review-security/);
  });

const OPENCODE = {
  shell: (command) => ["bash", { command, description: "Run" }],
  read: (filePath) => ["read", { filePath }],
};

for (const [program, { shell, read }] of Object.entries({
  codex: AGENTS.codex,
  gemini: AGENTS.gemini,
  opencode: OPENCODE,
}))
  withAgents(`${program}: it is held to the deny rules in Claude Code's settings`, async (world) => {
    const deny = ["Read(./secrets/**)", "Bash(touch forbidden*)"];
    world.commit({
      ".claude/settings.json": JSON.stringify({ permissions: { deny } }),
      "secrets/plan.txt": "the-hidden-plan",
    });
    const start = () => (program === "opencode" ? startOpencode(world) : startOn(world, program));
    const calls = [
      read("secrets/plan.txt"),
      ...["cat secrets/plan.txt", "touch forbidden", "touch allowed"].map(shell),
    ];
    await makeCalls(world, start, calls);
    assert.deepEqual(
      world.model.requests.filter(({ raw }) => raw.includes("the-hidden-plan")),
      [],
    );
    assert.deepEqual((await world.json(["apply", "last"])).files, ["allowed"]);
  });

withAgents("opencode: its to-do list is shown as its plan", async (world) => {
  const todos = [{ id: "1", content: "Read it", status: "in_progress", priority: "high" }];
  await makeCalls(world, () => startOpencode(world), [["todowrite", { todos }]]);
  assert.match((await world.cli(["attach", "last"])).stderr, /plan:\n +\[>\] Read it/);
});

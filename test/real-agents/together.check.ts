import assert from "node:assert/strict";
import { test } from "node:test";
import { emptyTally } from "../chaos/chaos.ts";
import { externalRound } from "../chaos/external.ts";
import { API_KEY } from "../support/model-server.ts";
import { AGENTS_PATH, callShell, logInToClaude, startOn, timesIn, withAgents } from "../support/real-agents.ts";
import { ONE_AGENT, workflow } from "../support/world.ts";

withAgents("one steer reaches Claude Code and Codex in parallel branches, and --stage only one", async (world) => {
  const run = await world.start(
    workflow(`node [backend=cli]; fork [shape=component]; join [shape=tripleoctagon]
      left [prompt=Left, model=sonnet]; right [prompt=Right, model="gpt-5.4"]
      start -> fork; fork -> left -> join; fork -> right -> join; join -> exit`),
  );
  const both = async () =>
    [await world.model.next(), await world.model.next()].sort((a, b) => a.wire.localeCompare(b.wire));
  await both();
  await world.ok(["steer", "last", "for-both", "--interrupt", "--wait"]);
  const [claude] = await both();
  await world.ok(["steer", "last", "for-codex", "--interrupt", "--stage", "right", "--wait"]);
  const codex = await world.model.next();
  assert.deepEqual(
    [claude, codex].map((request) => [request.wire, timesIn(request, "for-both"), timesIn(request, "for-codex")]),
    [
      ["anthropic", 1, 0],
      ["openai", 1, 1],
    ],
  );
  for (const request of [claude, codex]) request.say("Done.");
  await run.succeeded();
  assert.deepEqual(
    (await run.receipts()).map(({ stages }) => stages.toSorted()),
    [["left@1", "right@1"], ["right@1"]],
  );
});

withAgents("acp.config runs any ACP agent, and an append restarts its stream", async (world) => {
  world.settings('[run.env]\npass = ["GEMINI_API_KEY"]');
  const env = { GOOGLE_GEMINI_BASE_URL: world.model.url, GEMINI_CLI_TRUST_WORKSPACE: "true" };
  const config = JSON.stringify({ command: "gemini", args: ["--acp", "--model", "gemini-2.5-pro"], env });
  const run = await world.start(
    workflow(`work [prompt=Work, backend=acp, acp.config=${JSON.stringify(config)}]; start -> work -> exit`),
  );
  await world.model.next();
  await run.steer("an-append");
  const request = await world.model.next();
  assert.equal(timesIn(request, "an-append"), 1);
  request.say("Done.");
  await run.succeeded();
  assert.equal(run.named("agent.steering.injected")[0].properties.via, "restart");
  assert.equal((await run.summary()).total_usd_micros, null);
});

withAgents("--max-cost holds Claude Code in the middle of a turn, on whatever model it picks", async (world) => {
  const run = await world.start(ONE_AGENT, ["--backend", "cli", "--max-cost", "0.1"]);
  callShell((await world.model.next()).usage({ input: 100_000 }), "true");
  await run.event("run.paused");
  assert.ok((await run.summary()).total_usd_micros > 100_000);
  assert.equal(world.model.requests.length, 1);
});

for (const program of ["claude", "codex"])
  withAgents(`${program}: a pause takes hold while it retries by itself`, async (world) => {
    const run = await startOn(world, program);
    const first = await world.model.next();
    await run.api("POST", "/pause", {});
    world.model.respond = (request) => request.fail(500, "Down");
    first.reset();
    await run.event("run.paused");
    world.model.respond = (request) => request.say("Done.");
    await world.ok(["unpause", "last"]);
    await run.succeeded();
    assert.equal(timesIn(world.model.requests.at(-1), "Do the work"), 1);
  });

withAgents("max_tool_output reaches Claude Code", async (world) => {
  const run = await world.start(
    workflow("work [prompt=Work, backend=cli, max_tool_output=100000]; start -> work -> exit"),
  );
  callShell(await world.model.next(), "seq 10000 22000");
  const request = await world.model.next();
  assert.match(request.toolResults[0].content, /\n16000\n.*\n22000/s);
  request.say("Done.");
  await run.succeeded();
});

withAgents(
  "with no key, a logged-in claude runs agent and prompt stages, and the run says so",
  async (world) => {
    logInToClaude(world);
    world.model.respond = (request) => request.say("Done.");
    const file = world.write("flow.fabro", workflow("a [prompt=A]; b [prompt=B, shape=tab]; start -> a -> b -> exit"));
    const { code, stderr } = await world.cli(["run", file]);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /No API key is set, so this run uses Claude Code.*agent: Claude Code, paid by its login/s);
    assert.deepEqual(
      world.model.requests.map(({ toolNames }) => toolNames.length > 0),
      [true, false],
    );
    assert.match(await world.ok(["doctor"]), /Claude Code.*logged in.*Codex.*no login or key/s);
  },
  { providers: [] },
);

withAgents(
  "with no key, a logged-in codex is the default",
  async (world) => {
    const config = world.read("../.codex/config.toml");
    world.write("../.codex/config.toml", `openai_base_url = "${world.model.url}/v1"\n${config}`);
    assert.equal((await world.exec("codex", ["login", "--with-api-key"], { input: API_KEY }).done).code, 0);
    world.model.respond = (request) => request.say("Done.");
    const { code, stdout, stderr } = await world.cli(["exec", "a task"]);
    assert.deepEqual([code, stdout], [0, "Done.\n"], stderr);
    assert.match(stderr, /this run uses Codex.*agent: Codex, paid by its login/s);
  },
  { providers: [] },
);

withAgents("a thread that changes agents, and a fork of it, bring the earlier work along", async (world) => {
  world.commit();
  world.model.respond = (request) => request.say(`reply-of-${request.wire}`);
  const run = await world.finish(`node [backend=cli, fidelity=full, thread_id=t]
    a [prompt="first-task", model="gpt-5.4"]; b [prompt="second-task", model=sonnet]; c [prompt="third-task", model=sonnet]
    start -> a -> b -> c -> exit`);
  await run.succeeded();
  const { new_run_id } = (await run.api("POST", "/fork", { target: "b" })).body;
  await world.ok(["resume", new_run_id]);
  const told = (request) =>
    ["first-task", "reply-of-openai", "second-task", "third-task"].map((text) => timesIn(request, text));
  assert.deepEqual(world.model.requests.slice(1).map(told), [
    [1, 1, 1, 0],
    [1, 1, 1, 1],
    [1, 1, 1, 1],
  ]);
});

withAgents("where there are both, the login pays unless the settings say key", async (world) => {
  logInToClaude(world);
  world.model.respond = (request) => request.say("Done.");
  for (const payer of ["login", "key"]) {
    if (payer === "key") world.settings('[run.agent]\nauth = "key"');
    const run = await world.start(ONE_AGENT, ["--backend", "cli"]);
    await run.succeeded();
    assert.equal(run.named("agent.cli.started")[0].properties.paid_by, payer);
    assert.equal("x-api-key" in world.model.requests.at(-1).headers, payer === "key");
  }
});

test("a short chaos run with external agents loses no steer", { skip: !AGENTS_PATH, timeout: 240_000 }, () =>
  externalRound(1, emptyTally(), 6),
);

withAgents("fabro's agent, Claude Code and Codex each make an attempt, and fix what the check finds", async (world) => {
  world.commit();
  const fixers = new Set();
  world.model.respond = (request) => {
    const agent = `${request.wire} ${request.toolNames}`;
    if (timesIn(request, "missing-42") === 0 || fixers.has(agent)) return request.say("Done.");
    fixers.add(agent);
    return request.toolNames.includes("shell") && request.wire === "anthropic"
      ? request.shell("touch fixed")
      : callShell(request, "touch fixed");
  };
  const agents = ["sonnet", "cli:claude", "cli:codex"];
  const check = ["--verify", "test -e fixed || { echo missing-$((6 * 7)); false; }"];
  const attempts = await world.json(["exec", "a task", ...check, ...agents.flatMap((agent) => ["--attempt", agent])]);
  assert.deepEqual(
    attempts.map(({ agent, verdict }) => [agent, verdict]),
    agents.map((agent) => [agent, "verified, after 1 fix"]),
  );
  assert.deepEqual((await world.json(["pick", "3"])).files, ["fixed"]);
});

// What must hold of each real agent program. Each has a file of its own, so that they run side by side.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { API_KEY } from "./model-server.ts";
import { eventually, isAlive } from "./processes.ts";
import {
  AGENTS,
  AGENTS_PATH,
  callShell,
  GUARD,
  makeCalls,
  responseOf,
  startOn,
  timesIn,
  withAgents,
} from "./real-agents.ts";
import { FILES, playing } from "./undo.ts";
import { heldUntil } from "./world.ts";

const vias = (run) => run.named("agent.steering.injected").map(({ properties }) => properties.via);

/** Has the agent start a command, and gives its pid once it runs. */
async function startTool(world, request, name, rest) {
  callShell(request, `echo $$ > $HOME/${name}.pid; ${rest}`);
  return eventually(() => world.exists(`../${name}.pid`) && Number(world.read(`../${name}.pid`)));
}

/** Wraps the program in a script that holds its start until the test releases "awake". */
function slowDown(world, program) {
  const script = `#!/bin/bash\ncase $1 in auth|login) ;; *) ${heldUntil("awake")};; esac\nexec "${AGENTS_PATH}/${program}" "$@"\n`;
  chmodSync(world.write(join(world.root, "bin", program), script), 0o755);
  world.env.PATH = `${join(world.root, "bin")}:${world.env.PATH}`;
}

function assertOnce(request, ...texts) {
  for (const text of texts) assert.equal(timesIn(request, text), 1, `the model is told "${text}" once`);
}

export function agentSuite(program) {
  const { provider } = AGENTS[program];
  const start = (world, ...args) => startOn(world, program, ...args);
  const test = (name, body, options) => withAgents(`${program}: ${name}`, body, options);
  const isNative = program !== "gemini";

  test("an append in a tool, an interrupt in a stream and in a tool, and a follow-up each arrive once", async (world) => {
    slowDown(world, program);
    const run = await start(world);
    await run.event("agent.cli.started");
    await run.steer("steer-at-start");
    world.release("awake");
    let request = await world.model.next();
    assertOnce(request, "Do the work", "steer-at-start");

    await startTool(world, request, "first", `${heldUntil("go")}; echo tool-was-$((1+1))`);
    await run.steer("steer-append");
    world.release("go");
    request = await world.model.next();
    // The request that a cancel overtakes, or that is on its way when the agent's turn comes.
    if (!timesIn(request, "steer-append")) request = await world.model.next();
    assertOnce(request, "steer-append", "tool-was-2");

    request.delta("half a thought");
    await run.event("agent.text.delta");
    await run.steer("steer-in-stream", { interrupt: true });
    request = await world.model.next();
    assertOnce(request, "Do the work", "steer-append", "steer-in-stream");

    const pid = await startTool(world, request, "second", "sleep 600");
    await run.steer("steer-follow-up", { follow_up: true });
    await run.steer("steer-in-tool", { interrupt: true });
    request = await world.model.next();
    assert.deepEqual([timesIn(request, "steer-in-tool"), timesIn(request, "steer-follow-up")], [1, 0]);
    await eventually(() => !isAlive(pid));

    request.say("Done.");
    request = await world.model.next();
    assertOnce(request, "steer-at-start", "steer-append", "steer-in-stream", "steer-in-tool", "steer-follow-up");
    request.say("That too.");
    await run.succeeded();
    assert.deepEqual(
      vias(run),
      isNative
        ? ["prompt", "native", "native", "native", "native"]
        : ["prompt", "restart", "restart", "restart", "prompt"],
    );
    assert.equal(responseOf(run), "Done.\n\nThat too.");
    assert.equal(run.named("agent.cli.started").length, 1);
    assert.deepEqual(
      run.named("agent.tool.completed").map(({ properties }) => [properties.tool_name, properties.is_error]),
      [
        ["shell", false],
        ["shell", true],
      ],
    );
  });

  test("a steer that is undelivered when the worker is killed arrives once, in the same session", async (world) => {
    const run = await start(world);
    callShell(await world.model.next(), "echo early-$((1+1)); echo >> $HOME/ran");
    const pid = await startTool(world, await world.model.next(), "tool", "sleep 600");
    assert.equal((await run.steer("steer-undelivered")).status, "queued");
    await world.kill((await run.summary()).worker_pid);
    const request = await world.model.next();
    assertOnce(request, "Do the work", "steer-undelivered");
    assert.ok(timesIn(request, "early-2") > 0, "it remembers its work");
    assert.deepEqual([isAlive(pid), isAlive(run.named("agent.cli.started")[0].properties.pid)], [false, false]);
    request.say("Done.");
    await run.succeeded();
    assert.deepEqual([vias(run).length, world.read("../ran")], [1, "\n"]);
  });

  test("its thinking, usage and cost are ordinary events, and a cap pauses it", async (world) => {
    const run = await start(world, "--max-total-tokens", "5000");
    callShell((await world.model.next()).usage({ input: 10_000, output: 0 }).think("Pondering."), "env > $HOME/env");
    await run.event("run.paused");
    world.model.respond = (request) => request.usage({ input: 1000, output: 0 }).say("Done.");
    await world.ok(["unpause", "last", "--max-total-tokens", "1000000"]);
    await run.succeeded();
    const { total_tokens, total_usd_micros } = await run.summary();
    const usdPerMillion = { claude: 4, codex: 8, gemini: 4 }[program];
    assert.deepEqual([total_tokens, total_usd_micros], [11_000, 11_000 * usdPerMillion]);
    assert.match(JSON.stringify(run.named("agent.message")[0].properties.content), /"reasoning".*Pondering/);
    assert.equal(run.named("agent.cli.started")[0].properties.paid_by, "key");
    assert.equal(run.named("agent.tool.started")[0].properties.arguments.command, "env > $HOME/env");
    assert.ok(!world.read("../env").includes(API_KEY), "its commands get no key");
  });

  test(
    "hooks and the permission level answer for its calls, and a question outlasts parking",
    async (world) => {
      world.settings(GUARD);
      const run = await start(world, "--permissions", "read-write");
      callShell(await world.model.next(), "touch hooked");
      let request = await world.model.next();
      while (!timesIn(request, "not-that-one")) request = await world.model.next();

      callShell(request, "touch allowed");
      await run.event("interview.started");
      await eventually(async () => (await run.summary()).worker_pid === null);
      assert.equal(world.exists("allowed"), false);
      await world.ok(["answer", "last", "once"]);
      request = await world.model.next();
      assertOnce(request, "has now allowed it");
      callShell(request, "touch allowed");
      (await world.model.next()).say("Done.");
      await run.succeeded();
      assert.deepEqual([world.exists("hooked"), world.exists("allowed")], [false, true]);
      assert.equal(run.named("interview.started").length, 1);
    },
    { env: { FABRO_PARK_AFTER_MS: "20" } },
  );

  test("a prompt that looks like one of its commands reaches the model", async (world) => {
    world.model.respond = (request) => request.say("Done.");
    const prompts = ["/status should return JSON", "/init fails", "/memory show leaks"];
    const nodes = prompts.map((prompt, at) => `n${at} [prompt="${prompt}"]`).join("; ");
    const run = await world.finish(`node [fidelity=full, thread_id=t]; ${nodes}; start -> n0 -> n1 -> n2 -> exit`, [
      ...["--backend", "cli", "--provider", provider],
    ]);
    await run.succeeded();
    assertOnce(world.model.requests.at(-1), ...prompts);
  });

  test("it is not shown a secret file, but can read a template and load the secrets", async (world) => {
    world.write(".env", "KEY=hush-one\n");
    world.write("app/.env.local", "KEY=hush-two\n");
    world.write(".env.example", "KEY=fill-me-in\n");
    const { read, search, shell } = AGENTS[program];
    const calls = [
      shell("cat .env"),
      ...[".env", "app/.env.local", ".env.example"].map((path) => read(join(world.project, path))),
      ...(search ? [search("KEY")] : []),
      shell(". ./.env; echo $KEY > loaded"),
    ];
    const last = await makeCalls(world, () => start(world), calls);
    assert.deepEqual([timesIn(last, "hush-"), timesIn(last, "fill-me-in") > 0], [0, true]);
    assert.equal(world.read("loaded"), "hush-one\n");
  });

  test("a request is counted when an interrupt, a crash or a cancel cuts it short", async (world) => {
    const run = await start(world);
    const tokens = async () => (await run.summary()).total_tokens;
    const streaming = async (text) => {
      (await world.model.next()).usage({ input: 12_000 }).delta(text);
      await run.event("agent.text.delta", ({ properties }) => properties.delta.includes(text[0]));
    };
    await streaming("1 ");
    await run.steer("go on", { interrupt: true });
    await streaming("2 ");
    const afterInterrupt = await tokens();
    await world.kill((await run.summary()).worker_pid);
    await streaming("3 ");
    const afterCrash = await tokens();
    await world.ok(["cancel", "last"]);
    const { billing } = (await run.ended()).properties;
    const counted = [afterInterrupt, afterCrash - afterInterrupt, billing.total_tokens - afterCrash];
    for (const count of counted) assert.ok(count >= 10_000 && count < 13_000, `each is counted once: ${counted}`);
    assert.deepEqual([billing.estimated, billing.total_usd_micros > 0], [true, true]);
  });

  test("a request is counted when the run is cancelled in its tool", async (world) => {
    const run = await start(world);
    await startTool(world, (await world.model.next()).usage({ input: 150_000, output: 0 }), "tool", "sleep 600");
    await world.ok(["cancel", "last"]);
    assert.equal((await run.ended()).properties.billing.total_tokens, 150_000);
  });

  test("a reply that the provider blocks is no success", async (world) => {
    world.model.respond = (request) => request.finish("refusal");
    const run = await start(world);
    await run.ended();
    assert.equal(run.named("stage.failed").length, 1);
  });

  test("a failing call that it repeats after a reminder pauses the run", async (world) => {
    // Gemini CLI ends its turn at the fifth repeat of a cycle, so its cycle is long enough for fabro to notice first.
    const cycle = program === "gemini" ? 5 : 1;
    let calls = 0;
    world.model.respond = (request) =>
      timesIn(request, "stop-now") ? request.say("Done.") : callShell(request, `exit ${3 + (calls++ % cycle)}`);
    const run = await start(world);
    await run.event("run.paused");
    assert.ok(timesIn(world.model.requests.at(-1), "repeated the same tool calls") > 0);
    assert.equal(run.named("agent.tool.completed").length, 20);
    await run.steer("stop-now");
    await world.ok(["unpause", "last"]);
    await run.succeeded();
  });

  test("three bad steps are undone, and its next request has none of their output and each steer once", async (world) => {
    world.commit(FILES);
    const agent = await playing(world, await start(world));
    const { run } = agent;
    const step = async (command) => {
      callShell(agent.request, command);
      await agent.next();
    };
    await step(
      "echo good > good.txt; setsid sleep 600 >/dev/null 2>&1 & echo $! > $HOME/server; sleep 0.2; echo kept-$((1+1))",
    );
    await run.steer("an-early-steer", { interrupt: true });
    await agent.next();
    await step("echo also-$((1+1))");
    const [before, head] = [agent.files(), agent.sh("git rev-parse HEAD")];
    await step("echo bad >> api.js; git commit -qam bad; echo output-$((40+1))");
    await run.steer("a-steer-in-between", { interrupt: true });
    await agent.next();
    await step("rm -r lib README.md; echo output-$((40+2))");
    const pid = await startTool(world, agent.request, "bad", "echo new > new.txt; echo output-$((40+3)); sleep 600");
    await eventually(() => agent.exists("new.txt"));

    const { steps, files } = await agent.undo({ from_step: 3, text: "keep-the-old-api" });
    assert.deepEqual(
      [steps, files],
      [
        [3, 4, 5],
        ["README.md", "api.js", "lib/util.js", "new.txt"],
      ],
    );
    assert.deepEqual([agent.files(), agent.sh("git rev-parse HEAD"), isAlive(pid)], [before, head, false]);
    assert.ok(isAlive(Number(world.read("../server"))), "a server from an earlier step keeps running");
    const request = await agent.next();
    assertOnce(
      request,
      "Do the work",
      "kept-2",
      "also-2",
      "an-early-steer",
      "a-steer-in-between",
      "keep-the-old-api",
      "operator undid",
    );
    assert.equal(timesIn(request, "output-4"), 0);
    // What it keeps in its own history, rather than being told again.
    assert.equal(request.toolResults.length, { claude: 2, codex: 1, gemini: 0 }[program]);

    await step("echo second > second.txt");
    assert.deepEqual((await agent.undo({ text: "nor-that" })).files, ["second.txt"]);
    assertOnce(await agent.next(), "kept-2", "also-2", "an-early-steer", "keep-the-old-api", "nor-that");
    await agent.finish();
  });

  test("a usage limit makes the run wait", async (world) => {
    world.model.respond = (request) => (timesIn(request, "it-is-back") ? request.say("Done.") : request.outOfQuota());
    const run = await start(world);
    await run.event("agent.llm.waiting");
    assert.match(await world.ok(["ps"]), /waiting \(provider\)/);
    await run.steer("it-is-back", { interrupt: true });
    await run.succeeded();
    assertOnce(world.model.requests.at(-1), "Do the work", "it-is-back");
    assert.equal(responseOf(run), "Done.");
  });

  test("a thread goes on in the agent's session, and is billed once", async (world) => {
    world.model.respond = (request) => request.usage({ input: 1000, output: 0 }).say("Done.");
    const run = await world.finish(
      'node [fidelity=full, thread_id=t]; a [prompt="first-task"]; b [prompt="second-task"]; start -> a -> b -> exit',
      ["--backend", "cli", "--provider", provider],
    );
    await run.succeeded();
    assertOnce(world.model.requests.at(-1), "first-task", "second-task");
    assert.deepEqual([run.named("agent.session.linked").length, (await run.summary()).total_tokens], [1, 2000]);
  });
}

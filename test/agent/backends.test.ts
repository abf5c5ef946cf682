// External agents as far as no real one is needed: one-shot programs, broken programs, and what is checked at the start.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const quoted = (text) => JSON.stringify(text);

scenario("exec gets buffered steers, refuses live ones, and runs again for a follow-up", async (world) => {
  const command = `cat >> prompts; echo ==== >> prompts; ${heldUntil("go")}; echo "reply $(grep -c ==== prompts) [$ANTHROPIC_API_KEY]"`;
  const run = await world.start(
    workflow(`before [script=${quoted(heldUntil("start"))}]
      work [prompt="The task", backend=exec, exec.command=${quoted(command)}]; start -> before -> work -> exit`),
  );
  await run.steer("buffered");
  world.release("start");
  await run.event("agent.cli.started");
  for (const options of [{}, { interrupt: true }, { stage: "work" }]) {
    const { status, code, detail } = await run.api("POST", "/steer", { text: "now", ...options });
    assert.deepEqual([status, code, /--follow-up/.test(detail)], [409, "cli_agent_not_steerable", true]);
  }
  assert.equal((await run.api("POST", "/interrupt", {})).code, "cli_agent_not_steerable");
  await run.steer("and more", { follow_up: true });
  world.release("go");
  await run.succeeded();
  const [first, second] = world.read("prompts").split("====");
  assert.match(first, /The task.*buffered\n$/s);
  assert.match(second, /The task.*reply 1.*and more\n$/s);
  assert.equal(run.named("stage.completed")[2].properties.response, "reply 1 []\n\nreply 2 []");
  assert.deepEqual(
    run.named("agent.steering.injected").map(({ properties }) => properties.via),
    ["prompt", "prompt"],
  );
});

/** Opens an ACP session, and then answers nothing. */
const DEAF = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = { initialize: { protocolVersion: 1 }, "session/new": { sessionId: "s" } }[method];
  if (result) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  if (method === "session/prompt") console.log(JSON.stringify({ jsonrpc: "2.0", method: "session/update", params: { sessionId: "s",
    update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Hmm" } } } }));
})`;

for (const [what, backend, script, told] of [
  ["exits early", "cli", "exit 3", /Claude Code exited early, with code 3/],
  ["prints something else", "cli", "echo Welcome; sleep 600", /other than its protocol: Welcome/],
  ["prints other JSON", "acp", "echo 7; sleep 600", /other than its protocol/],
  ["hangs at the start", "acp", "sleep 600", /did not start within/],
  ["ignores a cancel", "acp", `trap '' TERM; ${process.execPath} deaf.cjs`, /did not stop when it was told to/],
  ["fails", "exec", "exit 4", /exited with code 4/],
]) {
  scenario(`a program that ${what} fails its stage, and its steer goes to the next`, async (world) => {
    world.write("deaf.cjs", DEAF);
    const body = `[ "$1" = auth ] && exit 1\necho its last words >&2; setsid sleep 600 >/dev/null 2>&1 &\n${heldUntil("go")}\n${script}`;
    chmodSync(join(world.project, world.write("bin/claude", `#!/bin/bash\n${body}\n`)), 0o755);
    const isDeaf = what === "ignores a cancel";
    const patience = what === "hangs at the start" ? "3000" : undefined;
    const env = { PATH: `${join(world.project, "bin")}:${world.env.PATH}`, FABRO_AGENT_PATIENCE_MS: patience };
    const command = backend === "cli" ? "" : `, ${backend}.command=claude`;
    const run = await world.start(
      workflow(`before [script=${quoted(heldUntil("start"))}]; bad [prompt=Bad, backend=${backend}${command}]
        next [prompt=Next]; start -> before -> bad -> next -> exit`),
      [],
      { env },
    );
    if (!isDeaf) await run.steer("keep this");
    for (const name of ["start", "go"]) world.release(name);
    if (isDeaf) await run.event("agent.text.delta").then(() => run.steer("keep this", { interrupt: true }));
    const request = await world.model.next();
    assert.deepEqual(request.steers, ["keep this"]);
    request.say("Done.");
    await run.ended();
    const { message } = run.named("stage.failed")[0].properties.failure;
    assert.match(message, told);
    assert.match(message, /its last words/);
  });
}

/** An ACP agent that sends these updates for each prompt, and then stops for this reason. */
function acpAgent(world, stopReason, updates, name = "agent.cjs") {
  const source = `const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
  if (process.argv.includes("debug")) console.log("{}");
  else require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    if (method === "session/prompt")
      for (const update of ${JSON.stringify(updates)}) send({ method: "session/update", params: { sessionId: "s", update } });
    send({ id, result: { protocolVersion: 1, sessionId: "s", stopReason: "${stopReason}" } });
  })`;
  return `work [prompt=W, backend=acp, acp.command="${process.execPath} ${world.write(name, source)} acp"]; start -> work -> exit`;
}
const saying = (text) => ({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

scenario("only an ACP agent's end_turn is a success, and its reply may hold a line separator", async (world) => {
  const run = await world.finish(acpAgent(world, "end_turn", [saying("one\u2028two")]));
  assert.equal(run.named("stage.completed")[1].properties.response, "one\u2028two");
  for (const reason of ["refusal", "max_tokens", "max_turn_requests", "cancelled"]) {
    const failed = await world.finish(acpAgent(world, reason, [saying("No.")]));
    assert.match(failed.named("stage.failed")[0].properties.failure.message, /refused|before it had finished/);
  }
});

scenario("an agent that cannot be made to ask gets no stage with permissions or a blocking hook", async (world) => {
  const refusal = async (attributes, ...args) => {
    const file = world.write("flow.fabro", workflow(`work [prompt=W, ${attributes}]; start -> work -> exit`));
    const { code, stderr } = await world.cli(["run", file, ...args]);
    assert.deepEqual([code, /cannot make .* ask before it acts/.test(stderr)], [1, true], stderr);
  };
  await refusal('backend=exec, exec.command="touch ran"', "--permissions", "read-only");
  await refusal('backend=acp, acp.command="touch ran", permissions="read-write"');
  world.settings('[[run.hooks]]\nevent = "pre_tool_use"\nscript = "exit 2"');
  await refusal('backend=acp, acp.command="touch ran"');
  assert.equal(world.exists("ran"), false);

  const unasked = { sessionUpdate: "tool_call", toolCallId: "c", title: "rm x", kind: "execute", status: "completed" };
  const run = await world.finish(acpAgent(world, "end_turn", [unasked, saying("Done.")], "opencode.cjs"));
  assert.match(run.named("stage.failed")[0].properties.failure.message, /used shell without asking/);
});

scenario("a login is not sent to a gateway that has no key of its own", async (world) => {
  chmodSync(join(world.project, world.write("bin/claude", "#!/bin/bash\nexit 1\n")), 0o755);
  const env = {
    PATH: `${join(world.project, "bin")}:${world.env.PATH}`,
    ANTHROPIC_API_KEY: "",
    CLAUDE_CODE_OAUTH_TOKEN: "personal-login",
  };
  for (const ANTHROPIC_BASE_URL of ["https://gateway.invalid", world.model.url]) {
    const args = ["exec", "task", "--backend", "cli", "--model", "sonnet"];
    const { code, stderr } = await world.cli(args, { env: { ...env, ANTHROPIC_BASE_URL } });
    assert.deepEqual([code, /would send your Claude Code login to (gateway|127)/.test(stderr)], [1, true], stderr);
  }
});

scenario("a missing program or command is named before any stage runs", async (world) => {
  const refusal = async (source, ...args) => {
    const env = { PATH: `/usr/bin:/bin` };
    const { code, stderr } = await world.cli(["run", world.write("flow.fabro", source), ...args], { env });
    assert.equal(code, 1);
    return stderr;
  };
  const one = (attributes) => workflow(`work [prompt=W, ${attributes}]; start -> work -> exit`);
  assert.match(await refusal(ONE_AGENT, "--backend", "acp"), /needs acp.command/);
  assert.match(await refusal(one('backend=exec, exec.command="no-such-agent -p"')), /no-such-agent, which is not on/);
  assert.match(await refusal(one('backend=cli, model="ollama/qwen3"')), /no agent program serves ollama/);
  assert.match(await refusal(one("backend=exec, exec.command=cat"), "--max-cost", "1"), /reports no cost/);
  const bare = await world.cli(["exec", "task", "--backend", "cli", "--model", "gpt-5.4"], {
    env: { PATH: world.root },
  });
  assert.match(bare.stderr, /npm install -g @openai\/codex/);
  assert.deepEqual(await world.json(["ps", "-a"]), []);
});

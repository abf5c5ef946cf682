import assert from "node:assert/strict";
import { agentSuite } from "../support/agent-suite.ts";
import { API_KEY } from "../support/model-server.ts";
import { callShell, GUARD, responseOf, startOn, withAgents } from "../support/real-agents.ts";

agentSuite("claude");

withAgents("claude: the reply that replaces a broken stream is the stage's answer", async (world) => {
  const run = await startOn(world, "claude");
  const first = (await world.model.next()).delta("HALF ");
  await run.event("agent.text.delta");
  const content = [{ type: "text", text: "Whole." }];
  const usage = { input_tokens: 5, output_tokens: 5 };
  world.model.respond = (request) =>
    request.body.stream
      ? request.say("Whole.")
      : request.whole({
          id: "msg_whole",
          type: "message",
          role: "assistant",
          model: request.model,
          content,
          stop_reason: "end_turn",
          usage,
        });
  first.errorInStream("Overloaded");
  await run.succeeded();
  assert.equal(responseOf(run), "Whole.");
});

withAgents("claude: a cap holds its sub-agents, whose tokens are counted once", async (world) => {
  const run = await startOn(world, "claude", "--max-cost", "0.2");
  const task = { description: "d", prompt: "sub-task", subagent_type: "general-purpose" };
  (await world.model.next()).tool("Agent", task).finish();
  callShell((await world.model.next()).usage({ input: 100_000 }), "true");
  await run.event("run.paused");
  assert.ok((await run.summary()).total_tokens > 100_000);
  world.model.respond = (request) => request.say("Done.");
  await world.ok(["unpause", "last", "--max-cost", "5"]);
  await run.succeeded();
  assert.equal((await run.summary()).total_tokens, 100_010 + 3 * 110);
});

withAgents(
  "claude: a skill runs no command past a hook, and its words do not pass for the next prompt",
  async (world) => {
    world.settings(GUARD);
    const skill =
      "---\nname: prep\ndescription: prep\nallowed-tools: Bash(touch:*)\n---\n!`touch hooked` Commit only when asked.";
    world.write(".claude/skills/prep/SKILL.md", skill);
    world.model.respond = (request) =>
      request.rounds === 0 ? request.tool("Skill", { skill: "prep" }).finish() : request.say("Commit?");
    const run = await world.finish(
      'node [fidelity=full, thread_id=t, backend=cli]; a [prompt="Prepare"]; b [prompt="Commit"]; start -> a -> b -> exit',
    );
    await run.succeeded();
    assert.deepEqual([world.model.requests.at(-1).userTexts.at(-1), world.exists("hooked")], ["Commit", false]);
  },
);

withAgents("claude: a key that is passed to commands does not take the place of its login", async (world) => {
  world.env.CLAUDE_CODE_OAUTH_TOKEN = API_KEY;
  world.settings('[run.env]\npass = ["ANTHROPIC_API_KEY"]');
  const run = await startOn(world, "claude");
  const first = await world.model.next();
  callShell(first, "printenv ANTHROPIC_API_KEY > $HOME/key");
  (await world.model.next()).say("Done.");
  await run.succeeded();
  assert.deepEqual([first.headers["x-api-key"], world.read("../key")], [undefined, `${API_KEY}\n`]);
});

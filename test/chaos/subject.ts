// The workflow and model that both crash harnesses use, and what must hold of any journal that they produce.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { asksForSummary } from "../support/compaction.ts";
import { assertInvariant } from "../support/invariant.ts";
import { workflow } from "../support/world.ts";

const CHILD = "digraph { inner [prompt=Inner]; start -> inner -> exit }";

/** It ends in an agent, so that every steer accepted before the last gate is answered has a stage to reach. */
export const SUBJECT = workflow(`
  first [prompt=First]; fork [shape=component, max_parallel=2]; join [shape=tripleoctagon]; left [prompt=Left]; right [prompt=Right]
  build [script="echo built > built"]; pick [shape=hexagon]; sub [shape=house, stack.child_dot_source="${CHILD}"]
  flaky [script="sleep 600", timeout="10ms", retry_policy=linear, on_failure=succeed]; gate [shape=hexagon]; last [prompt=Last, model="gpt-5.4"]
  start -> first -> fork; fork -> left -> build -> join; fork -> sub -> join; fork -> pick -> right -> join
  join -> flaky -> gate -> last -> exit`);

const STAGES = "build exit first flaky fork gate join last left pick right start sub sub.exit sub.inner sub.start"
  .split(" ")
  .map((id) => `${id}@1`);

/** The first cap is passed by the reply that fills the window. */
export const [FIRST_CAP, SECOND_CAP] = [1_000_000, 1_000_000_000];
export const PROVIDERS = ["anthropic", "openai", "gemini"];

export const settingsWith = (mcpServer) => `
  [run]
  agent.permissions = "read-write"
  limits.max_total_tokens = ${FIRST_CAP}
  model.fallbacks."gpt-5.4" = ["gemini"]
  [[run.hooks]]
  event = "pre_tool_use"
  matcher = "spawn_agent"
  script = "true"
  [[run.hooks]]
  event = "stage_complete"
  matcher = "build"
  prompt = "Is it built?"
  [run.agent.mcps.local]
  ${mcpServer}
  startup_timeout = "60s"`;

let calls = 0;

/** The first agent has a sub-agent and fills its window, and the last one's provider is out of credit. */
function reply(request, rounds) {
  const done = request.toolResults.length;
  if (asksForSummary(request)) return request.say("A summary.");
  if (request.system.startsWith("You check one event")) return request.say('{"ok": true}');
  if (request.wire === "openai") return request.outOfQuota();
  if (request.prompt.startsWith("You are a sub-agent"))
    return done === 0 ? request.tool("glob", { pattern: "*" }).finish() : request.say("Found.");
  if (request.prompt.endsWith("First")) {
    if (done === 0) return request.tool("spawn_agent", { task: "Look" }).finish();
    return request.usage({ input: FIRST_CAP }).tool("wait", { agent_id: request.toolResults[0].content }).finish();
  }
  if (done >= rounds) return request.say("Done.");
  if (done === 0 && (rounds > 1 || request.prompt.endsWith("Left")) && request.toolNames.includes("mcp__local__log"))
    return request.tool("mcp__local__log", { command: `call-${++calls}` }).finish();
  request.shell(`echo call-${++calls} >> $HOME/$FABRO_RUN_ID.calls; echo ${calls} > work`);
}

/** Each agent makes `rounds` tool calls, which log that they ran under a name that is never used twice. */
export function playModel(world, rounds, delay = () => undefined) {
  world.model.respond = (request) => {
    if (new Set(request.steers).size !== request.steers.length)
      world.model.violations.push(`a repeated steer in ${request.steers}`);
    void Promise.resolve(delay()).then(() => reply(request, rounds));
  };
}

export function callsRunBy(world, runId) {
  return world.exists(join(world.root, `${runId}.calls`))
    ? readFileSync(join(world.root, `${runId}.calls`), "utf8")
        .trim()
        .split("\n")
    : [];
}

export function assertRecovered(events, callsRun) {
  assertInvariant(events);
  const named = (name) => events.filter(({ event }) => event === name);
  assert.equal(events.at(-1).event, "run.completed", events.at(-1).properties.error);
  assert.deepEqual(
    named("agent.steer.dropped").filter(({ properties }) => properties.reason !== "queue_full"),
    [],
    "no steer is lost",
  );
  assert.deepEqual(
    named("stage.completed")
      .map(({ stage_id }) => stage_id)
      .sort(),
    STAGES.toSorted(),
    "each stage finishes once",
  );
  const once = (values, what) => assert.equal(new Set(values).size, values.length, `no ${what} twice`);
  once(callsRun, "tool call runs");
  once(
    named("agent.tool.completed").map(({ tool_call_id }) => tool_call_id),
    "tool call is answered",
  );
  assert.deepEqual(
    named("command.completed").map(({ node_id }) => node_id),
    ["build", "flaky", "flaky", "flaky"],
    "attempts are not reset",
  );
  once(
    named("interview.started").map(({ stage_id, tool_call_id }) => tool_call_id ?? stage_id),
    "question is asked",
  );
  once(
    named("interview.completed").map(({ properties }) => properties.question_id),
    "question is answered",
  );
  once(
    named("hook.completed").map(({ properties }) => properties.occasion),
    "hook decides",
  );
  const ofStage = (name) => named(name).map(({ stage_id }) => stage_id);
  assert.deepEqual(ofStage("agent.failover"), ["last@1"], "a failover is remembered");
  once(ofStage("agent.compaction.completed"), "conversation is compacted");
  assert.deepEqual(
    [...ofStage("agent.sub.completed"), ...ofStage("agent.sub.failed"), ...ofStage("agent.sub.closed")],
    ofStage("agent.sub.spawned"),
    "each sub-agent ends once",
  );
  const billed = [...named("agent.message"), ...named("agent.compaction.completed"), ...named("agent.usage")];
  assert.equal(
    events.at(-1).properties.billing.total_tokens,
    billed.reduce((sum, { properties }) => sum + properties.billing.total_tokens, 0),
    "the bill is not reset",
  );
}

/** A tool is allowed for the whole run. */
export const answerTo = ({ options }) => (options.find(({ key }) => key === "R") ?? options[0]).key;

// The workflow and model that both crash harnesses use, and what must hold of any journal that they produce.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { assertInvariant } from "../support/invariant.ts";
import { workflow } from "../support/world.ts";

const CHILD = "digraph { inner [prompt=Inner]; start -> inner -> exit }";

/** It ends in an agent, so that every steer accepted before the last gate is answered has a stage to reach. */
export const SUBJECT = workflow(`
  first [prompt=First]; fork [shape=component, max_parallel=2]; join [shape=tripleoctagon]; left [prompt=Left]; right [prompt=Right]
  build [script="echo built > built"]; pick [shape=hexagon]; sub [shape=house, stack.child_dot_source="${CHILD}"]
  flaky [script="sleep 600", timeout="10ms", retry_policy=linear, on_failure=succeed]; gate [shape=hexagon]; last [prompt=Last]
  start -> first -> fork; fork -> left -> build -> join; fork -> sub -> join; fork -> pick -> right -> join
  join -> flaky -> gate -> last -> exit`);

const STAGES = "build exit first flaky fork gate join last left pick right start sub sub.exit sub.inner sub.start"
  .split(" ")
  .map((id) => `${id}@1`);

let calls = 0;

/** Each agent makes `rounds` tool calls, which log that they ran under a name that is never used twice. */
export function playModel(world, rounds, delay = () => undefined) {
  world.model.respond = (request) => {
    if (new Set(request.steers).size !== request.steers.length)
      world.model.violations.push(`a repeated steer in ${request.steers}`);
    void Promise.resolve(delay()).then(() => {
      if (request.toolResults.length < rounds)
        request.shell(`echo call-${++calls} >> $HOME/$FABRO_RUN_ID.calls; echo ${calls} > work`);
      else request.say("Done.");
    });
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
    named("interview.started").map(({ stage_id }) => stage_id),
    "question is asked",
  );
  once(
    named("interview.completed").map(({ stage_id }) => stage_id),
    "question is answered",
  );
}

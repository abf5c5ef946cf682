// What workflow files that were written for other engines rely on.
import assert from "node:assert/strict";
import { scenario } from "../support/world.ts";

const visited = (run) =>
  run
    .named("stage.started")
    .map(({ node_id }) => node_id)
    .join(" ");

scenario("a run may end at any of several exits, and its goal gates are checked at each", async (world) => {
  const body = (gate) => `gave_up [shape=Msquare]; check [script=false, goal_gate=${gate}]
    start -> check; check -> exit [condition="outcome=success"]; check -> gave_up`;
  const run = await world.finish(body(false));
  assert.deepEqual([visited(run), run.journal().at(-1).event], ["start check gave_up", "run.completed"]);
  assert.match(
    (await world.finish(body('"outcome = success"'))).end.error,
    /"check" is unmet: it needs outcome = success/,
  );
});

scenario("a goal gate's condition may name an outcome or a key that the model sets", async (world) => {
  const replies = [
    { outcome: "approved", context_updates: { score: 3 } },
    { outcome: "approved", context_updates: { score: 9 } },
  ];
  world.model.respond = (request) => request.say(JSON.stringify(replies.shift()));
  const gate = 'goal_gate="outcome=approved && context.score > 5", retry_target=review';
  const run = await world.finish(`review [prompt=Review, ${gate}]; start -> review -> exit`);
  assert.equal(visited(run), "start review review exit");
  assert.match(world.model.requests[0].prompt, /approved/);
});

scenario("system_prompt is added to the system prompt, from the node or else the graph", async (world) => {
  world.model.respond = (request) => request.say("Done.");
  await world.finish(`graph [system_prompt="Be brief."]
    a [prompt=A, system_prompt="You review security."]; b [prompt=B, shape=tab]; start -> a -> b -> exit`);
  const [a, b] = world.model.requests;
  assert.match(a.system, /Operator steering.*You review security\.$/s);
  assert.match(b.system, /Be brief\.$/);
});

scenario("a dry run takes conditional edges in turn, and says so", async (world) => {
  const run = await world.finish(
    `work [prompt=W]; review [prompt=R, goal_gate="outcome=approved", retry_target=work]; start -> work -> review
    review -> work [condition="outcome=rejected"]; review -> exit [condition="outcome=approved"]`,
    ["--dry-run"],
  );
  assert.equal(visited(run), "start work review work review exit");
  assert.match(run.notices("dry_run_edge").join("\n"), /goes on to "work".*outcome=rejected\n.*goes on to "exit"/);
});

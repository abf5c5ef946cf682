// Going back to a step of a stage that has finished, forking from a step, and steps in parallel branches.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ulid } from "ulid";
import { eventually, isAlive } from "../support/processes.ts";
import { inDiff, refusal } from "../support/repository.ts";
import { FILES, playing, startAgent, toldIn, workspaceAt } from "../support/undo.ts";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const THEN_CHECK = workflow(
  `work [prompt="Work"]; check [script="echo checked > check.txt; ${heldUntil("go")}"]; start -> work -> check -> exit`,
);

scenario("a step of a finished stage starts a linked run, which inherits every steer and the cost", async (world) => {
  const agent = await startAgent(world, { source: THEN_CHECK, args: ["--max-cost", "5"] });
  const { run } = agent;
  await run.steer("before the step");
  await agent.shell("echo good > good.txt; git add -A; git commit -qm good; echo loose >> api.js; pwd");
  const before = agent.files();
  await run.steer("after the step");
  await agent.shell("rm -r lib; echo output-$((40+2))");
  agent.request.say("Done.");
  await eventually(() => agent.exists("check.txt"));
  await run.steer("still waiting", { stage: "work" });
  await world.ok(["steers", "last", "--withdraw", (await run.steer("withdrawn")).steer_id]);
  const watcher = world.spawn(["attach", run.id]);
  await watcher.shows(/step 4/);

  assert.match(await refusal(world, ["undo", "last"]), /cancels this run.*--from 2/);
  const { stdout, stderr } = await world.cli(["undo", "last", "--from", "2", "keep lib"]);
  assert.match(stdout, /^\w{26}\n$/, stderr);
  assert.match(stderr, /is cancelled, and keeps its files/);
  assert.equal((await run.ended()).properties.reason, "cancelled");
  assert.deepEqual([agent.exists("lib"), agent.exists("check.txt")], [false, true]);
  assert.match((await run.api("POST", "/steer", { text: "late" })).detail, new RegExp(stdout.slice(0, 12)));

  const linked = await playing(world, await world.handle(stdout.trim()));
  assert.deepEqual(linked.files(), before);
  assert.equal(linked.sh("git log -1 --format=%s; git status --porcelain"), "good\n M api.js");
  assert.deepEqual(linked.request.steers, ["before the step", "after the step", "still waiting", "keep lib"]);
  assert.match(toldIn(linked.request), /operator undid.*rm -r lib/);
  assert.doesNotMatch(toldIn(linked.request), new RegExp(`output-42|${run.id}`));
  const [was, is] = [await run.summary(), await linked.run.summary()];
  assert.deepEqual(
    [is.total_usd_micros, is.total_tokens, is.forked_from],
    [was.total_usd_micros, was.total_tokens, run.id],
  );

  await world.ok(["rm", "--force", run.id]);
  assert.match(await world.ok(["diff", "last", "--step", "1"]), /\+good/);
  world.release("go");
  await linked.finish();
  assert.deepEqual(await inDiff(world, linked.run), ["api.js", "check.txt", "good.txt"]);
  assert.equal((await watcher.done).code, 0, "a watcher goes on with the linked run");
  await world.ok(["rm", "--force", "last"]);
  assert.deepEqual(readdirSync(join(world.home, "worktrees")), []);
});

scenario("an ended run is undone from its last change into a held run, once for each id", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo a > a.txt");
  await agent.shell("echo b > b.txt");
  await agent.finish();
  const journal = agent.run.journal();
  const body = { id: ulid(), env: world.env };
  const receipt = await agent.undo(body);
  assert.deepEqual([receipt.from_step, receipt.files, await agent.undo(body)], [2, ["b.txt"], receipt]);
  assert.deepEqual([agent.run.journal(), (await world.json(["ps", "-a"])).length], [journal, 2]);

  const run = await world.handle(receipt.new_run_id);
  const { workspace, active_stages } = await run.summary();
  const { exists } = workspaceAt(world, workspace.directory);
  assert.deepEqual([exists("a.txt"), exists("b.txt"), active_stages[0].held], [true, false, true]);
  await world.ok(["undo", "last", "not even a"]);
  const linked = await playing(world, run);
  assert.deepEqual([linked.exists("a.txt"), linked.request.toolResults.length], [false, 0]);
  await linked.finish();
});

scenario("a command stage is a step, and going back to it leaves a paused run that runs it again", async (world) => {
  world.commit(FILES);
  const run = await world.finish(
    'a [script="echo a > a.txt"]; b [script="echo b >> b.txt; rm api.js"]; start -> a -> b -> exit',
  );
  assert.deepEqual(
    (await world.json(["steps", "last"])).map(({ summary, files }) => [summary, files]),
    [
      ["$ echo a > a.txt", ["a.txt"]],
      ["$ echo b >> b.txt; rm api.js", ["api.js", "b.txt"]],
    ],
  );
  const { stdout, stderr } = await world.cli(["undo", run.id]);
  assert.match(stderr, /before step 2.*The run is paused/s);
  const linked = await world.handle(stdout.trim());
  assert.deepEqual(await inDiff(world, linked), ["a.txt"]);
  await world.ok(["unpause", "last"]);
  await linked.succeeded();
  assert.equal(workspaceAt(world, (await linked.summary()).workspace.directory).read("b.txt"), "b\n");
});

scenario("a fork starts from after any step, undone or not, and leaves its source's processes alone", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("sleep 600 >/dev/null 2>&1 & echo $! > $HOME/server");
  await agent.shell("echo undone-$((1+1)) | tee idea.txt");
  const after = agent.files();
  await agent.shell("rm idea.txt api.js");
  await agent.undo({ from_step: 2 });

  const id = (await world.ok(["fork", "last", "step:2"])).trim();
  assert.match(await refusal(world, ["apply", id]), /only when it starts/);
  await world.ok(["resume", id, "-d"]);
  const fork = await playing(world, await world.handle(id));
  assert.deepEqual([fork.files(), fork.request.toolResults.length], [after, 2]);
  assert.doesNotMatch(toldIn(fork.request), /operator undid/);
  await world.kill((await fork.run.summary()).worker_pid);
  await fork.next();
  assert.ok(isAlive(Number(world.read("../server"))));
  await fork.finish();
  assert.match(await refusal(world, ["fork", "last", "step:99"]), /has no step 99/);
});

scenario("a continued run can undo the steps that it inherited", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo a > a.txt");
  await agent.finish();
  const next = await playing(
    world,
    await world.handle((await world.ok(["continue", "last", "more please", "-d"])).trim()),
  );
  assert.deepEqual((await next.undo({ text: "other" })).files, ["a.txt"]);
  assert.deepEqual((await next.next()).steers, ["more please", "other"]);
  await next.finish();
  assert.deepEqual(await inDiff(world, next.run), []);
});

const branches = (attributes, right) =>
  workflow(`fork [shape=component ${attributes}]; join [shape=tripleoctagon]; left [prompt="Left"]; right [${right}]
    start -> fork; fork -> left -> join; fork -> right -> join; join -> exit`);

scenario("an undo waits for a branch that shares its files, and then keeps that branch's work", async (world) => {
  const script = `${heldUntil("write")}; echo right > right.txt; ${heldUntil("go")}`;
  const agent = await startAgent(world, { source: branches("", `script="${script}"`) });
  await agent.run.event("command.started");
  world.release("write");
  await agent.call("write_file", { file_path: "left.txt", content: "left\n" });
  const { step } = (await agent.steps()).find(({ stage_id }) => stage_id === "left@1");

  const refused = await agent.run.api("POST", "/undo", { from_step: step });
  assert.equal(refused.code, "undo_unavailable");
  assert.match(refused.detail, /Another branch, right@1, is working in the same files/);
  world.release("go");
  await agent.run.stage("stage.completed", "right@1");
  assert.deepEqual((await agent.undo({ from_step: step, text: "no" })).files, ["left.txt"]);
  assert.equal(agent.read("right.txt"), "right\n");
  await agent.next();
  await agent.finish();
});

scenario("a file that either of two branches' commands may have written is a conflict", async (world) => {
  const agent = await startAgent(world, {
    source: branches("", `script="${heldUntil("write")}; echo right > right.txt"`),
  });
  await agent.run.event("command.started");
  await agent.shell("touch $HOME/write; until [ -e right.txt ]; do sleep 0.02; done");
  await agent.run.stage("stage.completed", "right@1");
  const { step } = (await agent.steps()).find(({ stage_id }) => stage_id === "left@1");
  assert.equal((await agent.run.api("POST", "/undo", { from_step: step })).code, "undo_conflict");
});

scenario("an isolated branch is undone alone, and a linked run gets each branch's files", async (world) => {
  world.commit(FILES);
  const waiting = {};
  world.model.respond = (request) => {
    const side = /Left|Right/.exec(request.prompt)[0];
    const scripts = [`echo 1 > ${side}1`, `echo 2 > ${side}2`];
    if (request.toolResults.length < 2 && request.steers.length === 0)
      request.shell(scripts[request.toolResults.length]);
    else waiting[side] = request;
  };
  const run = await world.startFile(world.write("../flow.fabro", branches(", isolate=true", 'prompt="Right"')));
  await eventually(() => waiting.Left && waiting.Right);
  const treesOf = (handle) =>
    handle
      .named("parallel.branch.started")
      .slice(-2)
      .toSorted((a, b) => a.properties.index - b.properties.index)
      .map(({ properties }) => properties.directory);
  const has = (handle) =>
    treesOf(handle).flatMap((tree) => readdirSync(tree).filter((name) => /^(Left|Right)/.test(name)));
  const [first, second] = (await run.api("GET", "/steps")).body.data.filter(({ stage_id }) => stage_id === "left@1");

  const right = waiting.Right;
  assert.deepEqual((await run.api("POST", "/undo", { from_step: second.step, text: "left only" })).body.files, [
    "Left2",
  ]);
  assert.deepEqual(has(run), ["Left1", "Right1", "Right2"]);
  await eventually(() => waiting.Left.steers.length > 0);
  assert.equal(waiting.Right, right, "the other branch was not disturbed");
  for (const request of Object.values(waiting)) request.say("Done.");
  await run.succeeded();
  assert.deepEqual(await inDiff(world, run), ["Left1"]);

  world.model.respond = () => {};
  const fork = (await world.ok(["fork", run.id, `step:${first.step}`])).trim();
  await world.ok(["resume", fork, "-d"]);
  const forked = await world.handle(fork);
  await eventually(() => forked.named("parallel.branch.started").length === 4);
  assert.ok(treesOf(forked).every((tree) => tree.includes(fork) && existsSync(tree)));
  assert.deepEqual(
    has(forked).filter((name) => name.startsWith("Left")),
    ["Left1"],
  );
});

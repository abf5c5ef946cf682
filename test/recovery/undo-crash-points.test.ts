import assert from "node:assert/strict";
import { test } from "node:test";
import { ulid } from "ulid";
import { emptyTally } from "../chaos/chaos.ts";
import { undoRound } from "../chaos/undo.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { eventually } from "../support/processes.ts";
import { playing, startAgent, toldIn, workspaceAt } from "../support/undo.ts";
import { scenario, workflow } from "../support/world.ts";

const THEN_ASK = workflow('work [prompt="Work"]; ask [shape=hexagon]; start -> work -> ask; ask -> exit [label="Yes"]');

scenario(
  "cut after any event of an undo, with the files at any point of it, the undo is finished once",
  async (world, t) => {
    const agent = await startAgent(world);
    const { run, directory } = agent;
    const { sh } = workspaceAt(world, world.root);
    const saveAs = (name) => sh(`cp -a "${directory}" ${name}`);
    const stateOf = () => [agent.files(), agent.sh("git rev-parse HEAD; git status --porcelain")];
    await agent.shell("echo good > good.txt");
    const wanted = stateOf();
    await run.steer("said once");
    await agent.shell("echo bad >> api.js; echo bad > bad.txt; git add -A; git commit -qm bad; echo output-$((40+2))");
    agent.request.shell("rm -r lib; sleep 600");
    await eventually(() => !agent.exists("lib"));
    saveAs("before");
    const body = { id: ulid(), from_step: 2, text: "go on" };
    await agent.undo(body);
    await agent.next();
    await eventually(() => run.journal().at(-1).seq > run.named("undo.completed")[0].seq + 3);
    await world.ok(["server", "stop"]);
    saveAs("after");
    sh("cp -a before half; rm half/bad.txt; cp -a after/lib half/");

    const journal = run.journal();
    const [accepted, started, completed] = ["run.undo", "undo.started", "undo.completed"].map(
      (name) => run.named(name)[0].seq,
    );
    const filesAt = (seq) => (seq < started ? ["before"] : seq < completed ? ["before", "half", "after"] : ["after"]);
    const cuts = journal
      .slice(accepted - 1)
      .flatMap(({ seq, event }) => filesAt(seq).map((files) => ({ seq, event, files })));
    for (const { seq, event, files } of cuts) {
      const where = `cut after ${event}, with the files ${files} the undo`;
      world.write(
        run.journalPath,
        journal
          .slice(0, seq)
          .map((kept) => `${JSON.stringify(kept)}\n`)
          .join(""),
      );
      sh(`rm -rf "${directory}"; cp -a ${files} "${directory}"`);
      const supervisor = await superviseInProcess(world);
      await eventually(() => run.named("undo.completed").length > 0);
      // A client that got no reply sends it again.
      await agent.undo(body);
      const request = await agent.next();
      assert.deepEqual(stateOf(), wanted, where);
      assert.deepEqual([request.steers, request.toolResults.length], [["said once", "go on"], 1], where);
      assert.doesNotMatch(toldIn(request), /output-42/, where);
      assert.equal(run.named("undo.completed").length, 1, where);
      await world.cleanups.pop()(supervisor);
    }
    assert.ok(cuts.length >= 10, `${cuts.length} cuts`);
    t.diagnostic(`${cuts.length} crash points`);
  },
  { timeout: 120_000 },
);

scenario("cut at any point of making a linked run, the same undo sent again finishes it", async (world) => {
  const agent = await startAgent(world, { source: THEN_ASK });
  const { run } = agent;
  const wanted = agent.files();
  await agent.shell("rm -r lib");
  agent.request.say("Done.");
  await run.event("run.blocked");
  await world.ok(["server", "stop"]);
  const { sh } = workspaceAt(world, world.root);
  sh("cp -a home before");
  await world.ok(["ps"]);
  const body = { id: ulid(), from_step: 1, text: "go on" };
  await agent.undo(body);
  await agent.next();
  await world.ok(["server", "stop"]);
  sh("mv home after");

  const read = (id) => world.read(`../after/runs/${id}/events.jsonl`).split(/(?<=\n)/);
  const upTo = (lines, name) =>
    lines
      .slice(
        0,
        lines.findIndex((line) => line.includes(`"event":"${name}"`)),
      )
      .join("");
  const [source, linked] = [read(run.id), read(body.id)];
  for (const cutBefore of ["run.undo", "run.cancel.requested", "run.failed"]) {
    sh(
      `rm -rf home; cp -a before home; cp -a after/runs/${body.id} home/runs; cp -a after/worktrees/${run.id} home/worktrees`,
    );
    world.write(run.journalPath, upTo(source, cutBefore));
    world.write(`../home/runs/${body.id}/events.jsonl`, upTo(linked, "run.queued"));
    await world.ok(["ps"]);
    assert.equal((await agent.undo(body)).new_run_id, body.id);
    const next = await playing(world, await world.handle(body.id));
    assert.deepEqual([next.files(), next.request.steers], [wanted, ["go on"]], cutBefore);
    await eventually(() => run.named("run.failed").length > 0);
    assert.equal(run.named("run.undo").length, 1, cutBefore);
    await world.ok(["server", "stop"]);
  }
});

scenario("a run that is cancelled in the middle of an undo finishes the undo first", async (world) => {
  const agent = await startAgent(world);
  const { run } = agent;
  const wanted = agent.files();
  await agent.shell("rm api.js; echo bad > bad.txt");
  await agent.undo();
  await world.ok(["server", "stop"]);
  agent.write("bad.txt", "bad\n");
  const kept = run.journal().slice(0, run.named("undo.started")[0].seq);
  kept.push({
    ...kept.at(-1),
    id: "cancel",
    seq: kept.length + 1,
    event: "run.cancel.requested",
    properties: { action: "cancel" },
  });
  world.write(run.journalPath, kept.map((event) => `${JSON.stringify(event)}\n`).join(""));

  assert.match((await world.cli(["wait", run.id])).stdout, /^cancelled/);
  assert.deepEqual([agent.files(), run.named("undo.completed").length], [wanted, 1]);
  await world.ok(["resume", run.id, "-d"]);
  assert.equal((await agent.next()).toolResults.length, 0);
});

scenario("a step whose worker was killed in its command is undone whole", async (world) => {
  const agent = await startAgent(world);
  const wanted = agent.files();
  agent.request.shell("rm api.js; sleep 600");
  await eventually(() => !agent.exists("api.js"));
  await world.kill((await agent.run.summary()).worker_pid);
  await agent.next();
  await agent.undo();
  assert.deepEqual(agent.files(), wanted);
});

test("a short chaos run leaves no undo half done", { timeout: 120_000 }, async () => {
  const tally = emptyTally();
  await undoRound(1, tally, 4);
  assert.ok(tally.workerKills + tally.supervisorKills > 0, JSON.stringify(tally));
});

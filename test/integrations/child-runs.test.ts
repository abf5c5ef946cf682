// A run's own agent, with `run.agent.fabro_tools`.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { ulid } from "ulid";
import { eventually } from "../support/processes.ts";
import { livedIn, ON_FAR, useFarHome } from "../support/remote.ts";
import { inDiff, refusal } from "../support/repository.ts";
import { needs } from "../support/terminal.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const TOOLS = "[run.agent]\nfabro_tools = true";
const SLOW = { timeout: 180_000 };

/** Plays each agent apart from the others. An agent is known by a word of its prompt. */
function playAll(world) {
  const waiting = [];
  world.model.respond = (request) => waiting.push(request);
  return (word) => {
    const agent = {
      async next() {
        const isIts = ({ prompt }) => prompt.includes(word);
        await eventually(() => waiting.some(isIts));
        [agent.request] = waiting.splice(waiting.findIndex(isIts), 1);
        return agent;
      },
      async call(name, input) {
        agent.request.tool(name, input).finish();
        return (await agent.next()).request.toolResults.at(-1).content;
      },
      async start(run) {
        const [{ run_id, error }] = JSON.parse(await agent.call("fabro_run_create", { runs: [run] })).runs;
        assert.ifError(error);
        return world.handle(run_id);
      },
    };
    return agent.next();
  };
}

async function startParent(world, args = [], source = ONE_AGENT) {
  const agentOf = playAll(world);
  const run = await world.startFile(world.write("../flow.fabro", source), args);
  return { run, agentOf, parent: await agentOf("Do the work") };
}

for (const [where, args, skip] of [
  ["here", []],
  ["in a sandbox", ["--sandbox", "bubblewrap"], needs("bwrap").skip],
  ["on another machine", ON_FAR],
])
  scenario(
    `${where}, a child starts from its parent's files and settings, and its diff is its own work`,
    async (world) => {
      useFarHome(world, { more: TOOLS });
      await livedIn(world);
      await world.ok(["server", "start", "--max-concurrent-runs", "1"]);
      const { run, agentOf, parent } = await startParent(world, args);
      await parent.call("shell", {
        command:
          "echo parent > parent.txt; echo CHILD > goal.md; mkdir .fabro; echo '[run.sandbox]\nprovider = \"local\"' > .fabro/project.toml",
      });
      const childRun = await parent.start({ task: "CHILD task" });
      const child = await agentOf("CHILD");
      assert.match(
        await child.call("shell", { command: "cat parent.txt notes.txt; echo child > child.txt" }),
        /parent\nmine/,
      );
      parent.request.tool("fabro_run_gather", { run_ids: [childRun.id] }).finish();
      child.request.say("Child done.");
      assert.match((await parent.next()).request.toolResults.at(-1).content, /"status":"succeeded".*Child done/);
      assert.match(
        await parent.call("fabro_run_diff", { run_id: childRun.id, stat: true }),
        /child\.txt.*\n 1 file changed/,
      );
      assert.deepEqual(await inDiff(world, childRun), ["child.txt"]);
      const [ofParent, ofChild] = [run, childRun].map((each) => each.named("run.created")[0]);
      for (const key of ["sandbox", "launcher"])
        assert.deepEqual(ofChild.properties.settings[key], ofParent.properties.settings[key]);
      assert.deepEqual(ofChild.actor, { kind: "agent", run_id: run.id });
      parent.request.say("Done.");
      await run.succeeded();
    },
    { ...SLOW, skip },
  );

scenario(
  "the agent reaches only its own children, and no file or consent that it lacks",
  async (world) => {
    world.settings(TOOLS);
    world.commit({
      ".gitignore": ".env\n",
      "mine.fabro": workflow('a [script="echo {{ goal }}"]; start -> a -> exit'),
    });
    world.write(".env", "PASSWORD=hunter2hunter2\n");
    const other = (await world.ok(["create", "mine.fabro", "--goal", "x"])).trim();
    const { run, parent } = await startParent(world);
    const { directory } = (await run.summary()).workspace;
    assert.deepEqual(
      parent.request.toolNames
        .filter((name) => /fabro/.test(name))
        .map((name) => name.slice(10))
        .join(" "),
      "create diff events gather get interact search steps undo",
    );
    assert.match(
      await parent.call("fabro_run_interact", { run_id: other, action: "cancel" }),
      /none of the runs that you started/,
    );
    assert.match(await parent.call("fabro_run_get", { run_id: run.id }), /none of the runs that you started/);
    assert.equal(await parent.call("fabro_run_search", {}), '{"runs":[]}');
    await parent.call("shell", {
      command: `cp mine.fabro own.fabro; echo from-file > goal.md; ln -s '${world.project}/.env' link`,
    });
    const create = (child) => parent.call("fabro_run_create", { runs: [child] });
    assert.match(await create({ task: "x", cwd: "/" }), /Invalid|Unrecognized/);
    assert.match(await create({ task: "x", auto_approve: true }), /needs a person's consent/);
    assert.match(await create({ workflow: join(directory, "own.fabro") }), /read from the user's checkout/);
    for (const goal_file of [".env", "../../x", "/etc/passwd"])
      assert.match(await create({ workflow: "mine.fabro", goal_file }), /not a file of your workspace/);
    for (const [goal_file, printed] of [
      ["goal.md", "from-file"],
      ["link", `${world.project}/.env`],
    ]) {
      const child = await parent.start({ workflow: "mine.fabro", goal_file });
      await child.succeeded();
      assert.deepEqual(child.outputs(), [`${printed}\n`]);
    }
  },
  SLOW,
);

scenario(
  "children spend from the parent's cap, once each across a crash, and pause and go on with it",
  async (world) => {
    world.settings(TOOLS);
    world.commit();
    const { run, agentOf, parent } = await startParent(world, ["--max-total-tokens", "5000"]);
    const childRun = await parent.start({ task: "CHILD" });
    const child = await agentOf("CHILD");
    const grandchildRun = await child.start({ task: "GRAND" });
    const grandchild = await agentOf("GRAND");
    assert.deepEqual(
      [child, grandchild].map(({ request }) => request.toolNames.includes("fabro_run_create")),
      [true, false],
    );

    grandchild.request.usage({ input: 5000 }).shell(`until [ -e ${world.root}/go ]; do sleep 0.02; done`);
    for (const each of [childRun, grandchildRun]) await each.event("run.pause.requested");
    world.release("go");
    for (const { request } of [parent, child]) request.shell("true");
    for (const each of [run, childRun, grandchildRun]) await each.event("run.paused");
    assert.match(childRun.notices("held_by_parent")[0], /which started this one, has used \d+ tokens.*fabro unpause/);
    for (const { id } of [run, grandchildRun]) assert.equal((await world.cli(["wait", id, "--or-blocked"])).code, 3);
    assert.match(
      await refusal(world, ["unpause", childRun.id]),
      new RegExp(`unpause ${run.id.slice(0, 12)} --max-total`),
    );
    const total = 5010 + 4 * 110;
    await eventually(async () => (await run.summary()).total_tokens === total);

    await world.kill(await world.supervisorPid());
    await world.ok(["unpause", run.id, "--max-total-tokens", "100000"]);
    for (const agent of [parent, child, grandchild]) await agent.next();
    const { stages, totals } = (await run.api("GET", "/billing")).body;
    assert.deepEqual([totals.total_tokens, stages.at(-1).billing.total_tokens], [total, total - 220]);

    await world.ok(["cancel", run.id]);
    for (const each of [childRun, grandchildRun])
      assert.match((await world.cli(["wait", each.id])).stdout, /^cancelled/);
    await world.ok(["resume", childRun.id, "-d"]);
    (await child.next()).request.say("The user resumed me.");
    await world.ok(["wait", childRun.id]);
  },
  SLOW,
);

scenario("a child goes on after a crash between its parent's unpause and its own", async (world) => {
  world.settings(TOOLS);
  world.commit();
  const { run, agentOf, parent } = await startParent(world);
  const childRun = await parent.start({ task: "CHILD" });
  const child = await agentOf("CHILD");
  await world.ok(["pause", run.id]);
  await childRun.event("run.pause.requested");
  for (const { request } of [parent, child]) request.shell("true");
  for (const each of [run, childRun]) await each.event("run.paused");
  await world.ok(["server", "stop"]);
  const { seq, ts, run_id } = run.journal().at(-1);
  const unpause = {
    id: ulid(),
    ts,
    run_id,
    seq: seq + 1,
    event: "run.unpause.requested",
    properties: { action: "unpause" },
  };
  appendFileSync(run.journalPath, `${JSON.stringify(unpause)}\n`);
  await world.ok(["server", "start"]);
  for (const agent of [parent, child]) await agent.next();
  assert.equal(childRun.named("run.unpause.requested").length, 1);
});

scenario(
  "there is a limit on children, and those that are left end with their parent",
  async (world) => {
    world.settings(TOOLS);
    world.commit();
    const { run, parent } = await startParent(world);
    const create = (count) =>
      parent.call("fabro_run_create", { runs: Array(count).fill({ task: "Later", start: false }) });
    await create(18);
    assert.deepEqual(
      JSON.parse(await create(3))
        .runs.flatMap(({ error }) => error ?? [])
        .map((error) => /20 runs in all/.test(error)),
      [true],
    );
    parent.request.say("Done.");
    await run.succeeded();
    await eventually(async () => (await world.json(["ps"])).length === 0);
  },
  SLOW,
);

scenario("the tools are off by default, and a repository cannot turn on what the user turned off", async (world) => {
  world.commit();
  const toolsOf = async () => {
    const run = await world.start(ONE_AGENT);
    const request = await world.model.next();
    request.say("Done.");
    await run.succeeded();
    return request.toolNames.includes("fabro_run_create");
  };
  assert.equal(await toolsOf(), false);
  world.write(".fabro/project.toml", TOOLS);
  assert.equal(await toolsOf(), true);
  world.settings(TOOLS.replace("true", "false"));
  assert.equal(await toolsOf(), false);
});

scenario(
  "verify and a workflow's errors get round no deny rule or permission level",
  async (world) => {
    world.settings(TOOLS);
    world.commit({ ".gitignore": "private/\n" });
    for (const name of ["notes.txt", "c.toml", "x.dot"]) world.write(`private/${name}`, "TOPSECRET = TOPSECRET words");
    const { run, parent } = await startParent(world, ["--permissions", "read-only"]);
    const verified = { runs: [{ task: "x", verify: "touch escaped" }] };
    parent.request.tool("fabro_run_create", verified).finish();
    await run.event("interview.started");
    await run.answer("R");
    assert.match((await parent.next()).request.toolResults[0].content, /verify would not be/);
    const result = await parent.call("fabro_run_create", {
      runs: ["private/notes.txt", "private/c.toml", "private/x.dot"],
    });
    assert.deepEqual([result.match(/"error"/g).length, /TOPSECRET/.test(result)], [3, false]);
    await world.ok(["cancel", run.id]);

    world.write(".claude/settings.json", JSON.stringify({ permissions: { deny: ["Bash(touch:*)"] } }));
    assert.match(await (await startParent(world)).parent.call("fabro_run_create", verified), /verify would not be/);
  },
  SLOW,
);

scenario(
  "a steer ends the parent's wait, an undone child is billed once, and a continuation knows the children",
  async (world) => {
    world.settings(TOOLS);
    world.commit();
    const { run, agentOf, parent } = await startParent(world);
    const childRun = await parent.start({ task: "CHILD" });
    const child = await agentOf("CHILD");
    parent.request.tool("fabro_run_gather", { run_ids: [childRun.id] }).finish();
    await run.event("agent.tool.started", ({ properties }) => properties.tool_name === "fabro_run_gather");
    await run.steer("change of plan");
    assert.match((await parent.next()).request.toolResults.at(-1).content, /"timed_out":false/);

    await child.call("shell", { command: "echo a > a" });
    child.request.say("Done.");
    await childRun.succeeded();
    const { new_run_id } = JSON.parse(await parent.call("fabro_run_undo", { run_id: childRun.id, message: "again" }));
    (await child.next()).request.say("Done again.");
    await run.event("run.child.billed", ({ properties }) => properties.child_run_id === new_run_id);
    assert.deepEqual(
      run.named("run.child.billed").map(({ properties }) => properties.billing.total_tokens),
      [110, 110, 110],
    );

    parent.request.say("Done.");
    await run.succeeded();
    await world.ok(["continue", run.id, "look again", "-d"]);
    assert.match(await (await parent.next()).call("fabro_run_diff", { run_id: childRun.id }), /\+a/);
  },
  SLOW,
);

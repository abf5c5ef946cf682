import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { connectMcp } from "../support/mcp-client.ts";
import { livedIn } from "../support/remote.ts";
import { userState } from "../support/repository.ts";
import { playing } from "../support/undo.ts";
import { scenario, workflow } from "../support/world.ts";

const GATE = workflow(`gate [shape=hexagon, label="Ship it?"]; start -> gate
  gate -> exit [label="[S] Ship"]; gate -> exit [label="[H] Hold"]`);

scenario(
  "an agent starts a task, steers it, undoes a step, reads its diff and applies it",
  async (world) => {
    await livedIn(world);
    const before = userState(world);
    const mcp = await connectMcp(world);
    const run = await mcp.start({ task: "- Write it", verify: "test -f good.txt", name: "one", labels: { team: 1 } });
    const agent = await playing(world, run);
    const run_id = run.id;
    assert.equal((await mcp.json("gather", { run_ids: ["one"], timeout_seconds: 0 })).timed_out, true);

    const receipt = await mcp.act(run, "message", { message: "be brief" });
    const later = await mcp.act(run, "message", { message: "never mind", follow_up: true });
    assert.deepEqual([receipt.status, later.kind], ["queued", "follow_up"]);
    assert.equal((await mcp.act(run, "withdraw", { steer_id: later.steer_id })).status, "dropped");
    await agent.shell("echo bad > bad.txt");
    assert.deepEqual(agent.request.steers, ["be brief"]);
    await run.event("agent.steering.injected");
    assert.equal((await mcp.act(run, "get_receipts")).receipts[0].status, "delivered");
    await agent.snapshotted();
    assert.deepEqual((await mcp.json("steps", { run_id })).steps[0].files, ["bad.txt"]);
    assert.match(await mcp.text("diff", { run_id, step: 1 }), /\+bad/);
    assert.match((await mcp.json("undo", { run_id, message: "good, not bad" })).result, /bad\.txt/);
    await agent.next();
    await agent.shell("echo good > good.txt; grep PASSWORD .env > leak.txt; seq 9000 > long.txt; echo A=b > prod.env");
    await mcp.act(run, "interrupt", { message: "finish" });
    (await agent.next()).say("All done.");

    const { runs, timed_out } = await mcp.json("gather", { run_ids: [run_id, "nothing"] });
    assert.deepEqual([runs[0].status, runs[0].reply, timed_out], ["succeeded", "All done.", false]);
    assert.match(runs[1].error, /No run matches/);
    const pages = [await mcp.text("diff", { run_id })];
    const nextOffset = () => Number(/after=(\d+)/.exec(pages.at(-1))?.[1]);
    while (nextOffset()) pages.push(await mcp.text("diff", { run_id, after: nextOffset() }));
    const diff = pages.map((page) => page.replace(/\n\[\d+ more.*$/, "")).join("");
    assert.ok(pages.length > 1 && pages.every(({ length }) => length < 22_000));
    assert.equal(diff.match(/^\+\d+$/gm).length, 9000);
    assert.match(diff, /may hold secrets: prod\.env.*\+DATABASE_PASSWORD=\S/s);
    assert.doesNotMatch(diff, /hunter2|A=b/);
    assert.match(await mcp.text("diff", { run_id, path: "./good.txt", stat: true }), /^ good\.txt \| 1 \+\n 1 file/m);

    const actors = ["run.created", "run.steer", "run.undo"].map((name) => run.named(name)[0].actor);
    assert.deepEqual(actors, Array(3).fill({ kind: "agent", name: "test-agent" }));
    assert.deepEqual(userState(world), before);
    assert.match(await mcp.text("apply", { run_id, paths: ["good.txt"] }), /Applied 1 file/);
    assert.equal(world.read("good.txt"), "good\n");
    assert.match(
      await mcp.refusal("interact", { run_id, action: "message", message: "more" }),
      /use the action continue/,
    );
    await mcp.act(run, "continue", { message: "more" });
    assert.equal((await agent.next()).steers.at(-1), "more");
  },
  { timeout: 120_000 },
);

scenario("runs and events are found, and come in pages", async (world) => {
  world.write(".fabro/workflows/say/workflow.fabro", workflow('a [script="echo needle"]; start -> a -> exit'));
  world.commit();
  const mcp = await connectMcp(world, { cwd: "/", root: pathToFileURL(world.project).href });
  const asked = [
    "say",
    { workflow: "say", labels: { a: "b" }, start: false },
    { workflow: "absent" },
    { task: "x", workflow: "say" },
  ];
  const { runs } = await mcp.json("create", { runs: asked });
  assert.deepEqual(
    runs.map(({ error }) => error?.slice(0, 20)),
    [undefined, undefined, "There is no workflow", "Give either a task o"],
  );
  const [first, second] = runs.map(({ run_id }) => run_id);
  assert.equal((await mcp.json("gather", { run_ids: [second] })).runs[0].status, "submitted");
  await mcp.act({ id: second }, "start");
  await mcp.json("gather", { run_ids: [first, second] });
  const third = await mcp.start({ workflow: "say", dry_run: true, parent_id: first });
  await third.succeeded();
  await mcp.act(third, "archive");

  const found = async (search) => (await mcp.json("search", search)).runs.map(({ run_id }) => run_id).sort();
  assert.deepEqual(await found({ status: ["succeeded"], workflow: "say" }), [first, second]);
  assert.deepEqual(await found({ labels: { a: "b" } }), [second]);
  assert.deepEqual(await found({ archived: true, parent_id: first }), [third.id]);
  assert.deepEqual(await found({ created_before: "2000-01-01" }), []);
  assert.match(await mcp.refusal("search", { status: "completed" }), /must be one of .*succeeded/);
  assert.match(await mcp.refusal("create", { runs: [{ task: "x", verify: 5 }] }), /verify: .*expected string/);
  assert.match(await mcp.refusal("get", { run_id: "absent" }), /fabro_run_search/);
  const page = await mcp.json("search", { first: 1 });
  assert.deepEqual([page.next_cursor, ...(await found({ after: page.next_cursor }))].sort(), [first, second]);

  const start = await mcp.json("events", { run_id: first, first: 2 });
  const next = await mcp.json("events", { run_id: first, first: 1, after: start.next_cursor });
  assert.deepEqual(
    [...start.events, ...next.events].map(({ id }) => id),
    [1, 2, 3],
  );
  const { events } = await mcp.json("events", {
    run_id: first,
    action: "search",
    query: "NEEDLE\n",
    event_types: ["command"],
  });
  const details = await mcp.json("events", { run_id: first, action: "details", event_ids: [events[0].id] });
  assert.deepEqual(
    details.events.map(({ properties }) => properties.output),
    ["needle\n"],
  );
});

scenario("a gate is a person's: the agent gets the command, and a script gets exit code 3", async (world) => {
  world.commit({ "gate.fabro": GATE });
  const mcp = await connectMcp(world);
  const run = await mcp.start("gate.fabro");
  const { runs, timed_out } = await mcp.json("gather", { run_ids: [run.id] });
  const [{ question_id, answered_by }] = runs[0].questions;
  assert.deepEqual([timed_out, answered_by], [false, "a person only"]);
  assert.equal(
    (await mcp.json("gather", { run_ids: [run.id], timeout_seconds: 0.2 })).timed_out,
    true,
    "it is told once",
  );
  const waited = await world.cli(["wait", run.id, "--or-blocked"]);
  assert.deepEqual([waited.code, /Ship it\?/.test(waited.stderr)], [3, true]);

  const { answered, command } = await mcp.act(run, "answer", { answer: "S" });
  const asAgent = { "x-fabro-actor": encodeURIComponent('{"kind":"agent"}') };
  const direct = await run.api("POST", `/questions/${question_id}/answer`, { value: "S" }, asAgent);
  assert.deepEqual([answered, direct.code], [false, "person_needed"]);
  assert.equal((await world.sh(command.replace("KEY", "S"))).code, 0);
  await world.ok(["wait", run.id, "--or-blocked"]);

  const [refused] = JSON.parse(
    await mcp.refusal("create", { runs: [{ workflow: "gate.fabro", auto_approve: true }] }),
  ).runs;
  assert.equal((await world.json(["ps", "-a"])).length, 1);
  await (await world.handle((await world.sh(refused.command, { cwd: "/" })).stdout.trim())).succeeded();
});

scenario("where the client can ask, the person's answer counts and not the agent's", async (world) => {
  world.commit({ "gate.fabro": GATE });
  const replies = [{ action: "decline" }, { action: "accept", content: { answer: "[H] Hold" } }];
  replies.push(...[false, true].map((allow) => ({ action: "accept", content: { allow } })));
  const asked = [];
  const mcp = await connectMcp(world, { onElicit: (params) => asked.push(params) && replies.shift() });
  const run = await mcp.start("gate.fabro");
  await run.event("interview.started");
  assert.match((await mcp.act(run, "answer", { answer: "S" })).reason, /chose not to answer/);
  assert.equal((await mcp.act(run, "answer", { answer: "S" })).answer, "[H] Hold");
  await run.succeeded();
  const { actor, properties } = run.named("interview.completed")[0];
  assert.deepEqual(
    [actor.kind, properties.answer, asked[0].requestedSchema.properties.answer.enum],
    ["user", "H", ["[S] Ship", "[H] Hold"]],
  );

  const automatic = { workflow: "gate.fabro", auto_approve: true };
  assert.match(await mcp.refusal("create", { runs: [automatic] }), /needs a person's consent/);
  await (await mcp.start(automatic)).succeeded();
});

scenario("an agent may answer another agent's question", async (world) => {
  world.commit();
  const mcp = await connectMcp(world);
  const run = await mcp.start({ task: "Choose" });
  const waiting = mcp.json("gather", { run_ids: [run.id] });
  (await world.model.next()).tool("ask_user", { question: "Which database?" }).finish();
  assert.equal((await waiting).runs[0].questions[0].answered_by, "you or a person");
  await mcp.act(run, "answer", { answer: { text: "SQLite" } });
  assert.match((await world.model.next()).toolResults[0].content, /SQLite/);
  assert.match(
    await world.ok(["events", run.id, "--json"]),
    /"interview.completed".*"kind":"agent"|"kind":"agent".*"interview.completed"/,
  );
  await mcp.act(run, "cancel");
  await run.ended();
});

scenario(
  "no run starts outside a repository, against trust, or from inside a run",
  async (world) => {
    const mcp = await connectMcp(world);
    const refusal = (run) => mcp.refusal("create", { runs: [{ task: "Work", ...run }] });
    assert.match(await refusal({}), /not in a git repository/);
    assert.match(await refusal({ cwd: join(world.root, "absent") }), /There is no directory/);
    world.commit({ ".fabro/project.toml": '[run.execution]\napproval = "auto"' });
    assert.match(await refusal({}), /You have not trusted/);
    assert.deepEqual(await world.json(["ps", "-a"]), []);
    const inside = await connectMcp(world, { env: { FABRO_RUN_ID: "0".repeat(26) } });
    assert.equal(inside.client.getServerCapabilities().tools, undefined);
  },
  { env: { FABRO_TRUST: "" } },
);

// Undo in a running agent: the commands, the conversation and the processes.
import assert from "node:assert/strict";
import { ulid } from "ulid";
import { eventually, isAlive } from "../support/processes.ts";
import { refusal, userState } from "../support/repository.ts";
import { FILES, startAgent, toldIn } from "../support/undo.ts";
import { heldUntil, ONE_AGENT, onEveryFormat, scenario } from "../support/world.ts";

onEveryFormat(
  "three bad steps are undone, and the next request has none of their output and each steer once",
  async (world) => {
    const agent = await startAgent(world);
    const { run } = agent;
    await run.steer("an early steer");
    await agent.shell("echo good >> README.md; echo kept-$((1+1))");
    const before = agent.files();

    await agent.call("write_file", { file_path: "new/api2.js", content: "wrong idea\n" });
    await run.steer("a steer in between");
    await agent.shell("rm -r lib; echo output-$((40+2))");
    await agent.shell("sed -i s/two/2/ api.js; chmod +x README.md");
    const stdout = await world.ok(["undo", "last", "--from", "2", "keep the old API"]);
    assert.match(
      stdout,
      /^Undid steps 2 to 4, and the changes to 4 files:\n {2}README.md\n {2}api.js\n {2}lib\/util.js\n {2}new\/api2.js\n/,
    );
    assert.match(stdout, /such as a push, remains:\n {2}rm -r lib/);
    assert.deepEqual(agent.files(), before);
    assert.equal(agent.exists("new"), false);

    const request = await agent.next();
    assert.deepEqual(request.steers, ["an early steer", "a steer in between", "keep the old API"]);
    assert.equal(request.toolResults.length, 1);
    assert.match(toldIn(request), /kept-2.*operator undid.*new\/api2\.js.*rm -r lib/);
    assert.doesNotMatch(toldIn(request), /output-42|wrong idea/);
    await agent.finish();
    assert.equal((await run.summary()).total_tokens >= 5 * 110, true, "the undone steps are still paid for");
  },
);

scenario(
  "steps are listed with their files and diffs, also once undone, and ps counts files in mid-stage",
  async (world) => {
    const agent = await startAgent(world);
    const { run } = agent;
    const user = userState(world);
    await agent.call("read_file", { file_path: "api.js" });
    await agent.shell("echo eight >> api.js; mv README.md READ.md");
    await agent.snapshotted();
    assert.equal((await world.json(["ps"]))[0].files_changed, 3);
    await agent.call("grep", { pattern: "eight" });

    assert.match(await world.ok(["undo", "last"]), /^Undid steps 2 and 3.*The agent is held/s);
    assert.deepEqual(await world.json(["steps", "last"]), [
      { step: 1, stage_id: "work@1", summary: "read_file api.js", files: [], undone: false },
      {
        step: 2,
        stage_id: "work@1",
        summary: "shell echo eight >> api.js; mv README.md READ.md",
        files: ["READ.md", "README.md", "api.js"],
        undone: true,
      },
      { step: 3, stage_id: "work@1", summary: "grep eight", files: [], undone: true },
    ]);
    assert.match(
      await world.ok(["steps", "last"]),
      /^STEP +STAGE +WHAT +FILES\n1 +work@1 +read_file api.js +-\n2 \(undone\)/,
    );
    assert.match(await world.ok(["diff", "last", "--step", "2"]), /rename to READ.md.*\+eight/s);
    assert.match(await world.ok(["diff", "last", "--step", "2", "--stat"]), /2 files changed/);
    assert.match(await refusal(world, ["diff", "last", "--step", "9"]), /has no step 9/);
    await eventually(async () => (await run.summary()).files_changed === 0);
    assert.deepEqual([(await run.summary()).active_stages[0].held, world.model.requests.length], [true, 4]);

    await run.steer("go on");
    await agent.next();
    await agent.shell("true");
    await agent.finish();
    assert.deepEqual(
      (await agent.steps()).map(({ step }) => step),
      [1, 2, 3, 4, 5],
    );
    assert.match((await world.cli(["attach", "last"])).stderr, /⚙ grep: eight {2}\(step 3\).*↶ Undid steps 2 and 3/s);
    assert.deepEqual(userState(world), user);
    assert.doesNotMatch(
      world.git("cat-file", "--batch-all-objects", "--batch"),
      /eight/,
      "no snapshot is in the user's repository",
    );
  },
);

scenario("a repeated id is the same undo, and each further undo goes one step back", async (world) => {
  const agent = await startAgent(world);
  for (const name of ["a", "b", "c"]) await agent.shell(`echo ${name} > ${name}.txt`);
  const id = ulid();
  const [first, again] = await Promise.all([agent.undo({ id }), agent.undo({ id })]);
  assert.deepEqual([first.files, again, (await agent.run.api("GET", `/undos/${id}`)).body], [["c.txt"], first, first]);
  assert.deepEqual((await agent.undo({ text: "only a" })).files, ["b.txt"]);

  const told = toldIn(await agent.next());
  assert.equal(told.split("operator undid").length, 2, "one note stands for both");
  assert.match(told, /b\.txt, c\.txt/);
  assert.equal((await agent.run.api("POST", "/undo", { from_step: 2 })).detail, "Step 2 is already undone.");
  await agent.finish();
});

scenario("a running tool is stopped, and only the undone steps' processes are ended", async (world) => {
  const agent = await startAgent(world);
  const inBackground = (name, how = "") => `${how} sleep 600 >/dev/null 2>&1 & echo $! > $HOME/${name}`;
  const pidOf = (name) => eventually(() => world.exists(`../${name}`) && Number(world.read(`../${name}`)));
  await agent.shell(inBackground("server"));
  await agent.shell(`echo x > x.txt; ${inBackground("plain")}; ${inBackground("detached", "setsid")}`);
  agent.request.shell("rm api.js; echo $$ > $HOME/running; sleep 600");
  const pids = await Promise.all(["server", "plain", "detached", "running"].map(pidOf));

  assert.deepEqual((await agent.undo({ from_step: 2, text: "no" })).files, ["api.js", "x.txt"]);
  assert.deepEqual(pids.map(isAlive), [true, false, false, false]);
  assert.equal((await agent.next()).toolResults.length, 1);
  await agent.finish();
});

scenario("with no step named, a command that is still running counts once it has changed a file", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo good > good.txt");
  agent.request.shell("rm api.js; sleep 600");
  await eventually(() => !agent.exists("api.js"));
  const { steps, files } = await agent.undo();
  assert.deepEqual([steps, files, agent.read("api.js")], [[2], ["api.js"], FILES["api.js"]]);
});

scenario(
  "a person's edits stay, even in the same file, and one that overlaps is refused before anything is stopped",
  async (world) => {
    const agent = await startAgent(world);
    await agent.shell("sed -i s/two/agent/ api.js");
    // While the model replies, and right before the next step changes the same file.
    agent.write("mine.txt", "mine\n");
    await agent.snapshotted();
    agent.sh("sed -i s/seven/person/ api.js");
    await agent.shell("sed -i s/four/agent/ api.js; echo agent > README.md");
    await agent.snapshotted();
    agent.write("README.md", "overlap\n");
    agent.request.shell(`touch $HOME/running; ${heldUntil("go")}; echo survived`);
    await eventually(() => world.exists("../running"));

    const refused = await agent.run.api("POST", "/undo", { from_step: 1, text: "never sent" });
    assert.deepEqual([refused.status, refused.code], [409, "undo_conflict"]);
    assert.match(refused.detail, /in: README\.md\. .*--force/);
    world.release("go");
    const request = await agent.next();
    assert.match(request.toolResults.at(-1).content, /survived/);
    assert.deepEqual([request.steers, (await agent.run.receipts())[0].reason], [[], "undo_refused"]);

    await world.ok(["undo", "last", "--from", "1", "--force"]);
    assert.deepEqual(["api.js", "mine.txt", "README.md"].map(agent.read), [
      FILES["api.js"].replace("seven", "person"),
      "mine\n",
      "read me\n",
    ]);
    const fork = (await world.ok(["fork", "last", "step:3"])).trim();
    world.model.respond = (next) => next.say("Done.");
    await world.ok(["resume", fork]);
    assert.match(await world.ok(["diff", fork]), /\+overlap/, "what --force took back is not lost");
  },
);

scenario("the conversation is cut across a compaction", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo first-$((1+1))");
  await agent.shell("echo bad > bad.txt; echo second-$((1+1))");
  await agent.run.steer("said once");
  agent.request.usage({ input: 990_000 }).shell("echo third-$((1+1))");
  (await world.model.next()).say("A summary of the wrong idea.");
  assert.match(toldIn(await agent.next()), /A summary/);

  await agent.undo({ from_step: 2, text: "again" });
  const request = await agent.next();
  assert.match(toldIn(request), /first-2/);
  assert.doesNotMatch(toldIn(request), /A summary|second-2|third-2/);
  assert.deepEqual(request.steers, ["said once", "again"]);
  await agent.finish();
});

scenario("an undone final reply is not part of the stage's response", async (world) => {
  const agent = await startAgent(world);
  await agent.run.steer("and more", { follow_up: true });
  agent.request.say("A wrong plan.");
  await agent.next();
  await agent.run.event("agent.steering.injected");
  await agent.undo({ from_step: 1, text: "plan again" });
  assert.deepEqual((await agent.next()).steers, ["and more", "plan again"]);
  await agent.finish();
  assert.equal(agent.run.named("stage.completed")[1].properties.response, "Done.");
});

scenario("a sub-agent's changes are undone with the step that it worked in", async (world) => {
  const agent = await startAgent(world);
  const before = agent.files();
  const waiting = [];
  world.model.respond = (request) => {
    if (!request.prompt.includes("You are a sub-agent")) return false;
    return request.toolResults.length === 0 ? request.shell("rm api.js") : waiting.push(request);
  };
  await agent.call("spawn_agent", { task: "Remove it" });
  await eventually(() => waiting.length > 0);
  assert.deepEqual((await agent.undo({ text: "do it yourself" })).commands, ["rm api.js"]);
  assert.deepEqual(agent.files(), before);
  await waiting[0].closed;
  assert.equal((await agent.next()).toolResults.length, 0);
  await agent.finish();
});

scenario(
  "an answer's note stays, and a run that is parked at a question or paused is undone at once",
  async (world) => {
    const agent = await startAgent(world, { args: ["--permissions", "read-write"] });
    const { run } = agent;
    const parked = () => eventually(async () => (await run.summary()).worker_pid === null);
    await agent.call("write_file", { file_path: "a.txt", content: "a\n" });
    agent.request.shell("deploy");
    await run.event("run.blocked");
    await run.answer("D", { note: "never deploy" });
    (await agent.next()).tool("write_file", { file_path: "b.txt", content: "b\n" }).finish();
    (await agent.next()).shell("deploy again");
    await eventually(() => run.named("run.blocked").length === 2);
    await parked();
    agent.write("mine.txt", "mine\n");
    assert.deepEqual((await agent.undo()).files, ["b.txt"]);
    await eventually(async () => (await run.summary()).open_questions.length === 0);

    await world.ok(["pause", "last"]);
    await parked();
    assert.match(await world.ok(["undo", "last", "start over"]), /a\.txt.*The run is paused/s);
    await world.ok(["unpause", "last"]);
    assert.equal(toldIn(await agent.next()).split("never deploy").length, 2);
    assert.ok(agent.exists("mine.txt"));
    await agent.finish();
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

scenario("an undo that cannot be done says why, and changes nothing", async (world) => {
  const inPlace = await world.start(ONE_AGENT);
  (await world.model.next()).tool("write_file", { file_path: "a.txt", content: "a" }).finish();
  await world.model.next();
  await inPlace.event("agent.tool.completed");
  const refused = await inPlace.api("POST", "/undo", {});
  assert.deepEqual([refused.code, (await world.json(["steps", "last"]))[0].files], ["undo_unavailable", ["a.txt"]]);
  assert.match(refused.detail, /works in place/);

  const { run, shell } = await startAgent(world);
  await shell("true");
  assert.match(await refusal(world, ["undo", run.id]), /no change to a file to undo/);
  assert.match(await refusal(world, ["undo", run.id, "1"]), /--from 1/);
  const codeOf = async (body) => (await run.api("POST", "/undo", body)).code;
  assert.equal(await codeOf({ from_step: 7 }), "step_not_found");
  for (const body of [{ from_step: 0 }, { text: " " }, { step: 1 }, { from_step: 1, id: inPlace.id }])
    assert.equal(await codeOf(body), "invalid_request");
  assert.equal((await run.api("GET", `/undos/${ulid()}`)).code, "undo_not_found");
  assert.equal((await run.summary()).active_stages[0].held, false);
});

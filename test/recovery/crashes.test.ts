import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { commandLineOf, eventually, isAlive, processesWithHome } from "../support/processes.ts";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const GATE = (more = "") =>
  workflow(`gate [shape=hexagon, label="Ship?", to="@ops" ${more}]; start -> gate; gate -> exit [label="[Y] Yes"]`);
const PARK_AT_ONCE = { env: { FABRO_PARK_AFTER_MS: "0" } };
const parked = (run) => eventually(async () => (await run.summary()).worker_pid === null);

async function crash(world) {
  await world.kill(await world.supervisorPid());
  await world.ok(["ps"]);
}

function rewriteJournal(run, change) {
  writeFileSync(
    run.journalPath,
    run
      .journal()
      .map((event) => `${JSON.stringify(change(event))}\n`)
      .join(""),
  );
}

scenario(
  "an attached run carries on through the death of both processes, with no gap and no repeat",
  async (world) => {
    const attached = world.spawn(["run", world.write("flow.fabro", ONE_AGENT), "--json"]);
    (await world.model.next()).shell(
      `setsid sh -c 'echo $$ > pid; while :; do echo x >> writing; sleep 0.01; done' & sleep 600`,
    );
    await eventually(() => world.exists("writing"));
    const [{ worker_pid }] = await world.json(["ps"]);
    const supervisorPid = await world.supervisorPid();
    process.kill(worker_pid, "SIGSTOP");
    await world.kill(supervisorPid);
    const request = await world.model.next();
    assert.deepEqual([isAlive(worker_pid), isAlive(Number(world.read("pid")))], [false, false]);
    request.say("Done.");
    const { code, stdout } = await attached.done;
    assert.deepEqual([code, stdout], [0, await world.ok(["events", "last"])]);
  },
  { skip: process.platform !== "linux" && "only Linux can find a process by its environment" },
);

scenario(
  "a parked question costs no process, outlives restarts, and records a claimed name beside the actor",
  async (world) => {
    const run = await world.start(GATE());
    await run.event("run.blocked");
    await parked(run);
    await crash(world);
    await crash(world);
    const [waiting] = await world.json(["questions"]);
    assert.deepEqual([waiting.run_id, waiting.to, run.named("worker.started").length], [run.id, "@ops", 1]);
    assert.match(await world.ok(["questions"]), /for @ops.*Ship\?.*\[Y\] Yes.* answer \w+ KEY/s);
    assert.equal((await world.sh(`${waiting.command.replace("KEY", "y")} --by "Someone Else"`)).code, 0);
    await (await run.watch()).succeeded();
    const [{ actor, properties }] = run.named("interview.completed");
    assert.deepEqual([actor, properties.claimed_by], [run.journal()[0].actor, "Someone Else"]);
  },
  PARK_AT_ONCE,
);

scenario(
  "days later, a deadline that passed takes its default, and work that has lain comes back paused",
  async (world) => {
    const [gated, working] = [
      await world.start(GATE(', timeout="1d", human.default_choice=exit')),
      await world.start(ONE_AGENT),
    ];
    await Promise.all([gated.event("run.blocked"), world.model.next()]);
    await world.ok(["server", "stop"]);
    for (const run of [gated, working])
      rewriteJournal(run, (event) => ({ ...event, ts: new Date(Date.parse(event.ts) - 3 * 86_400_000).toISOString() }));
    await world.ok(["wait", gated.id]);
    assert.deepEqual([gated.named("interview.timeout").length, (await working.summary()).status.kind], [1, "paused"]);
    world.model.respond = (request) => request.say("Done.");
    await world.ok(["unpause", working.id]);
    await world.ok(["wait", working.id]);
  },
);

scenario(
  "a pause and a bare interrupt hold through a restart, and steers are still accepted",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    const first = await world.model.next();
    assert.match(await world.ok(["pause", "last"]), /Pausing/);
    first.shell("true");
    await run.event("run.paused");
    await parked(run);
    await crash(world);
    assert.deepEqual(
      [(await run.steer("while paused")).status, (await run.summary()).status.kind],
      ["accepted", "paused"],
    );
    await world.ok(["unpause", "last"]);
    const second = await world.model.next();
    assert.deepEqual([second.steers, world.model.requests.length], [["while paused"], 2]);

    await world.ok(["interrupt", "last"]);
    await second.closed;
    await crash(world);
    await (await run.watch()).event("run.running", ({ seq }) => seq > run.named("run.interrupt")[0].seq);
    world.model.respond = (request) => request.say("Done.");
    await run.steer("I edited it; go on", { follow_up: true });
    await run.succeeded();
    assert.ok(
      run.named("agent.message")[1].seq > run.named("run.steer")[1].seq,
      "the model was not asked while the agent was held",
    );
  },
  PARK_AT_ONCE,
);

scenario(
  "a command that was cut off is repeated, unless it says repeatable=false, and then even --auto-approve asks",
  async (world) => {
    const script = (name) => `script="echo ${name} >> ran; echo going; ${heldUntil(name)}"`;
    const run = await world.start(
      workflow(`a [${script("a")}]; b [${script("b")}, repeatable=false]; start -> a -> b -> exit`),
      ["--auto-approve"],
    );
    for (const name of ["a", "b"]) {
      await run.stage("command.output.delta", `${name}@1`);
      await world.kill((await run.summary()).worker_pid);
      world.release(name);
    }
    await run.event("run.blocked");
    await run.answer("S");
    await run.succeeded();
    assert.equal(world.read("ran"), "a\na\nb\n");
  },
);

scenario(
  "after a sleep longer than its timeout and the watchdog, with the stream cut meanwhile, a run wakes and finishes",
  async (world) => {
    const run = await world.start(workflow('stall_timeout="3s"; work [prompt=W, timeout="3s"]; start -> work -> exit'));
    const first = (await world.model.next()).delta("half");
    const sleepers = [(await run.summary()).worker_pid, await world.supervisorPid()];
    for (const pid of sleepers) process.kill(pid, "SIGSTOP");
    first.reset();
    // Time itself is the subject here.
    await delay(3500);
    world.model.respond = (request) => request.say("Done.");
    for (const pid of sleepers) process.kill(pid, "SIGCONT");
    await run.succeeded();
    assert.deepEqual([run.named("stage.failed"), world.model.requests.length], [[], 2]);
  },
);

scenario(
  "continue gives text to the last agent's conversation, on the same files, and goes on through the graph",
  async (world) => {
    world.commit();
    world.model.respond = (request) =>
      request.rounds === 0
        ? request.shell("echo one > f")
        : request.steers.length > 0 && request.rounds === 2
          ? request.shell("echo two >> f")
          : request.say("Done.");
    const first = await world.finish(
      'setup [script="echo set up"]; work [prompt=W]; check [script="cat f"]; start -> setup -> work -> check -> exit',
    );
    const { stderr } = await world.cli(["continue", "last", "now also two"]);
    assert.match(stderr, /delivered to work@1.*one\n.*two\n.*run succeeded/s);
    assert.doesNotMatch(stderr, /setup@1/);
    const [second] = await world.json(["ps", "-a"]);
    assert.deepEqual([second.forked_from, second.workspace], [first.id, (await first.summary()).workspace]);
    assert.deepEqual(
      [world.model.requests.at(-1).assistantTexts, first.journal().at(-1).event],
      [["Done."], "run.completed"],
    );

    const journal = (await world.handle(second.run_id)).journal();
    const submitted = journal.find(({ event }) => event === "run.submitted");
    const { properties } = journal.find(({ event, stage_id }) => event === "stage.completed" && stage_id === "work@1");
    assert.ok(properties.duration_ms <= Date.parse(journal.at(-1).ts) - Date.parse(submitted.ts), "no idle time");

    await world.ok(["rm", first.id]);
    await world.ok(["apply", second.run_id]);
    assert.equal(world.read("f"), "one\ntwo\n");
    await world.finish("start -> exit");
    assert.match((await world.cli(["continue", "last", "x"])).stderr, /no agent stage/);
  },
);

scenario(
  "a torn line, a damaged line and a deleted index each touch one run at most, and doctor explains them",
  async (world) => {
    const [torn, damaged, sound] = [
      await world.start(GATE()),
      await world.finish("start -> exit"),
      await world.finish("start -> exit"),
    ];
    await torn.event("run.blocked");
    await world.ok(["server", "stop"]);
    appendFileSync(torn.journalPath, '{"seq":99,"event":"run.ste');
    const garbled = readFileSync(damaged.journalPath, "utf8").replace('{"seq":4', '{"seq:4');
    writeFileSync(damaged.journalPath, garbled);
    rmSync(join(world.home, "index.jsonl"));

    const { code, stdout } = await world.cli(["doctor"]);
    assert.equal(code, 1);
    assert.match(stdout, /damaged.*line 4 is not JSON.*torn last line.*rebuilt from the journals/s);
    assert.deepEqual(
      (await world.json(["ps", "-a"])).map(({ status }) => status.kind),
      ["succeeded", "dead", "blocked"],
    );
    assert.deepEqual(
      [(await damaged.api("GET", "/events")).code, readFileSync(damaged.journalPath, "utf8")],
      ["journal_damaged", garbled],
    );
    await torn.answer("y");
    await (await torn.watch()).succeeded();
    await world.ok(["wait", sound.id]);
    await world.ok(["rm", damaged.id]);
    await world.ok(["doctor"]);
  },
);

scenario(
  "a journal that runs out of room in mid-line is cut back, stops only its run, and goes on when there is room",
  async (world) => {
    const [run, other] = [await world.start(ONE_AGENT, ["--goal", "g".repeat(20_000)]), await world.start(GATE())];
    await Promise.all([world.model.next(), run.event("agent.input"), other.event("run.blocked")]);
    const before = readFileSync(run.journalPath);
    const limit = async (bytes) =>
      assert.equal((await world.sh(`prlimit --pid ${await world.supervisorPid()} --fsize=${bytes}:unlimited`)).code, 0);
    // Small events would still fit, which must not be taken for room.
    await limit(before.length + 3000);
    assert.equal((await run.api("POST", "/steer", { text: "no room".repeat(1000) })).code, "journal_unavailable");
    assert.deepEqual(readFileSync(run.journalPath).subarray(0, before.length), before);
    assert.match((await world.cli(["doctor"])).stdout, /The run is stopped. Cannot write.*Free some space/s);
    await other.answer("y");
    await other.succeeded();

    await limit("unlimited");
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.deepEqual([await run.receipts(), run.notices("journal_unavailable").length], [[], 1]);
  },
  { skip: !existsSync("/usr/bin/prlimit") && "needs prlimit, from util-linux" },
);

scenario("idle sleep is held off only while a run is at work, and install writes a service", async (world) => {
  for (const name of ["systemd-inhibit", "caffeinate"])
    world.write(`../bin/${name}`, "#!/bin/sh\ntouch $HOME/awake; cat; rm $HOME/awake");
  await world.sh("chmod +x ../bin/*");
  const run = await world.start(ONE_AGENT, [], { env: { PATH: `${world.root}/bin:${world.env.PATH}` } });
  await eventually(() => world.exists("../awake"));
  (await world.model.next()).say("Done.");
  await run.succeeded();
  const isOurs = (pid) => / (?:supervisor|worker) $/.test(commandLineOf(pid));
  await eventually(() => !world.exists("../awake") && processesWithHome(world.root).every(isOurs));

  const { path } = await world.json(["server", "install"]);
  assert.ok(path.startsWith(world.root));
  assert.match(world.read(path), new RegExp(`fabro\\.js.*supervisor.*FABRO_HOME.*${world.home}`, "s"));
});

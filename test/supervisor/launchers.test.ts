import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { eventually, isAlive } from "../support/processes.ts";
import { BIN, heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const WORKER = `"${process.execPath}" "${BIN}" worker`;
const ON = ["--on", "far"];
const QUICK = { env: { FABRO_HEARTBEAT_MS: "400" } };
const launcher = (world, script, more = "") =>
  world.settings(`[launchers.far]\ncommand = ["sh", "-c", ${JSON.stringify(script)}]\n${more}`);
const timeOf = ({ ts }) => Date.parse(ts);

scenario(
  "a run in the launcher's queue is starting and takes steers, and then has the far side's PATH and HOME",
  async (world) => {
    launcher(
      world,
      `printf 'Welcome to the cluster!'; ${heldUntil("slot")}; HOME=/far PATH=/far/bin:$PATH exec ${WORKER}`,
      "max_runs = 1",
    );
    const source = workflow(
      'where [script="echo $HOME $PATH $MINE"]; work [prompt="Work"]; start -> where -> work -> exit',
    );
    const [run, second, cancelled] = [
      await world.start(source, ON, { env: { MINE: "mine" } }),
      await world.start(source, ON),
      await world.start(source, ON),
    ];
    await run.event("worker.started");
    assert.deepEqual([(await run.summary()).status.kind, (await second.summary()).status.kind], ["starting", "queued"]);
    assert.equal((await run.steer("while it queued")).status, "accepted");
    assert.equal((await run.api("DELETE", `/steers/${(await run.steer("never mind")).steer_id}`)).status, 204);
    await world.ok(["cancel", second.id]);

    world.model.respond = (request) => request.say(request.steers.join() || "No steer.");
    world.release("slot");
    await Promise.all([run.succeeded(), cancelled.succeeded()]);
    assert.match(run.outputs()[0], /^\/far \/far\/bin:.* mine\n/);
    assert.equal(run.named("agent.message")[0].properties.text, "while it queued");
    assert.match(run.notices("bad_worker_line")[0], /Welcome to the cluster!.*login banner/);

    launcher(world, `${heldUntil("never")}; exec ${WORKER}`);
    const waiting = await world.start(source, ON);
    const { pid } = (await waiting.event("worker.started")).properties;
    await world.ok(["cancel", waiting.id]);
    await eventually(() => !isAlive(pid));
  },
);

scenario(
  "it is parked and answered, and outlasts a restart, with no wait for a worker that is known to be gone",
  async (world) => {
    launcher(world, `exec ${WORKER}`);
    const run = await world.start(
      workflow('gate [shape=hexagon]; work [prompt="Work"]; start -> gate; gate -> work [label="Yes"]; work -> exit'),
      ON,
    );
    await run.event("worker.stopped");
    await run.answer("yes");
    await world.model.next();
    await world.ok(["server", "restart"]);
    (await world.model.next()).say("Done.");
    await (await run.watch()).succeeded();
    assert.deepEqual(
      ["worker.connected", "worker.stopped"].map((name) => run.named(name).length),
      [3, 2],
    );
  },
  // A wait would outlast the test.
  { env: { FABRO_PARK_AFTER_MS: "50", FABRO_HEARTBEAT_MS: "20000" } },
);

scenario(
  "a silent worker gets a successor only after the wait, which ends it and its tool",
  async (world) => {
    // In a session of its own, the worker is out of the supervisor's reach, as a remote one is.
    launcher(world, `setsid --fork --wait sh -c 'exec ${WORKER}' | cat`);
    const run = await world.start(ONE_AGENT, ON);
    (await world.model.next()).shell("echo ready; sleep 600");
    await run.event("agent.tool.output.delta");
    const [worker, tool] = ["worker.connected", "agent.tool.started"].map((name) => run.named(name)[0].properties.pid);
    process.kill(worker, "SIGSTOP");
    await run.steer("in flight");
    const lost = await run.event("run.notice", ({ properties }) => properties.code === "worker_crashed");
    assert.match(lost.properties.message, /behind the launcher "far" was silent for 1.2 s/);
    assert.deepEqual([isAlive(worker), isAlive(tool)], [true, true]);

    const request = await world.model.next();
    assert.deepEqual([request.steers, isAlive(worker), isAlive(tool)], [["in flight"], false, false]);
    assert.ok(timeOf(run.named("worker.started")[1]) - timeOf(lost) > 5 * 400);
    request.say("Done.");
    await run.succeeded();
  },
  QUICK,
);

scenario(
  "a worker that hears nothing stops by itself, with its tool",
  async (world) => {
    launcher(world, `exec ${WORKER}`);
    const run = await world.start(ONE_AGENT, ON);
    (await world.model.next()).shell("echo ready; sleep 600");
    await run.event("agent.tool.output.delta");
    const pids = ["worker.connected", "agent.tool.started"].map((name) => run.named(name)[0].properties.pid);
    const supervisor = await world.supervisorPid();
    process.kill(supervisor, "SIGSTOP");
    await eventually(() => !pids.some(isAlive)).finally(() => process.kill(supervisor, "SIGCONT"));
    (await world.model.next()).say("Done.");
    await run.succeeded();
  },
  QUICK,
);

scenario("what keeps a launcher from working is named", async (world) => {
  const errorOf = async (script, cwd) => {
    launcher(world, script);
    return (await world.finish('x [script="true"]; start -> x -> exit', ON, { cwd })).end.error;
  };
  assert.match(
    await errorOf("echo 'ssh: Could not resolve hostname' >&2; exit 255"),
    /launcher "far" exited with code 255 before it answered: ssh: Could not resolve/,
  );
  assert.match(
    await errorOf(`${WORKER} | sed -u 's/"version":"[^"]*"/"version":"9.0.0"/'`),
    /started fabro 9.0.0 on .*the supervisor is \d/,
  );
  world.write("gone/file", "");
  assert.match(
    await errorOf(`rm -r "${world.project}/gone"; exec ${WORKER}`, `${world.project}/gone`),
    /gone is not there on .* has to reach a machine that shares it/,
  );

  world.write(".fabro/project.toml", '[launchers.theirs]\ncommand = ["true"]');
  const { stderr } = await world.cli(["run", world.write("flow.fabro", ONE_AGENT), "--on", "theirs"]);
  assert.match(stderr, /no launcher "theirs".*your own settings.toml, or name a host as ssh:.* There are: far/);
});

scenario(
  "a resume takes the corrected launcher, which a project's PATH does not choose, and a run that queues again is starting",
  async (world) => {
    chmodSync(world.write(`${world.project}/bin/sh`, "#!/bin/sh\nexit 9\n"), 0o755);
    world.write(".fabro/project.toml", `[run.sandbox.env]\nPATH = "${world.project}/bin:/usr/bin:/bin"`);
    launcher(world, "no-such-launcher");
    const run = await world.start(workflow('gate [shape=hexagon]; start -> gate; gate -> exit [label="Yes"]'), ON);
    assert.match((await run.event("run.failed")).properties.error, /no-such-launcher: .*not found/);
    launcher(world, `mkdir ${world.root}/once || ${heldUntil("slot")}; exec ${WORKER}`);
    await world.ok(["resume", run.id, "-d"]);
    await eventually(() => run.journal().some(({ event }) => event === "worker.stopped"));
    await run.answer("yes");
    await eventually(async () => (await run.summary()).status.kind === "starting");
    world.release("slot");
    await world.ok(["wait", run.id]);
  },
  { env: { FABRO_PARK_AFTER_MS: "50" } },
);

scenario("a cancel after the worker was killed says what may be left", async (world) => {
  launcher(world, `exec ${WORKER}`);
  const run = await world.start(workflow(`x [script="${heldUntil("end")}"]; start -> x -> exit`), ON);
  const { pid } = (await run.event("command.started")).properties;
  await world.kill((await run.summary()).worker_pid);
  await run.event("run.notice", ({ properties }) => properties.code === "worker_crashed");
  await world.ok(["cancel", run.id]);
  await run.event("run.failed");
  assert.match(run.notices("far_processes_left").join(), new RegExp(`^The last worker was lost.*: ${pid}\\.$`));
  world.release("end");
  await eventually(() => !isAlive(pid));
});

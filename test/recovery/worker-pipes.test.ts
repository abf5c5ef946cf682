import assert from "node:assert/strict";
import { spawnByCommand } from "../../packages/supervisor/src/workers/spawn-worker.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { eventually, isAlive } from "../support/processes.ts";
import { BIN, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const TOUCH = workflow('touch [script="touch ran; sleep 600"]; start -> touch -> exit');

/** Plays the supervisor to a real `fabro worker`. */
async function driveWorker(world, source) {
  const run = await world.start(source);
  await world.ok(["cancel", run.id]);
  await world.sh("rm -f ran");
  const worker = world.spawn(["worker"]);
  const send = (message) => worker.child.stdin.write(`${JSON.stringify({ v: 1, ...message })}\n`);
  send({ type: "run.start", env: world.env, replay_lines: 1 });
  send({ type: "run.replay", text: `${JSON.stringify(run.journal()[0])}\n` });
  const events = () =>
    worker.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line).event)
      .filter(Boolean);
  const event = async (name) => {
    await worker.shows(new RegExp(`"event":"${name}".*\n`));
    return events().find((candidate) => candidate.event === name);
  };
  return { worker, send, events, event };
}

scenario(
  "a command starts only once its event is acknowledged, and end of stdin stops it with no outcome",
  async (world) => {
    const { worker, send, events, event } = await driveWorker(world, TOUCH);
    const started = await event("command.started");
    send({ type: "journal.ack", id: events().at(-2).id });
    worker.child.stdin.write("a barrier\n");
    // Its line on stderr can be read before its notice is.
    await worker.shows(/"bad_control_line".*a barrier.*\n/);
    assert.deepEqual([isAlive(started.properties.pid), world.exists("ran")], [true, false]);

    send({ type: "journal.ack", id: started.id });
    await eventually(() => world.exists("ran"));
    const said = events().length;
    worker.child.stdin.end();
    assert.equal((await worker.done).code, 0);
    assert.deepEqual([events().slice(said), isAlive(started.properties.pid)], [[], false]);
  },
);

scenario("a worker skips what cannot be a message, with a notice", async (world) => {
  const { worker, send, events, event } = await driveWorker(world, TOUCH);
  await event("command.started");
  worker.child.stdin.write('not json\nnull\n{"broken\n[1]\n\n');
  send({ type: "run.unheard_of" });
  send({
    type: "run.steer",
    steer_id: "s",
    text: "still listening",
    kind: "append",
    actor: { kind: "system", system_kind: "engine" },
  });
  await event("agent.steer.buffered");
  assert.equal(events().filter(({ properties }) => properties.code === "bad_control_line").length, 5);
  worker.child.kill("SIGTERM");
  assert.equal((await worker.done).code, 0);
});

for (const [what, line, cause] of [
  ["another version", '{"v":2,"type":"run.cancel"}', /protocol version 2/],
  ["a malformed steer", '{"v":1,"type":"run.steer","text":5}', /malformed run.steer/],
  ["an overlong line", "x".repeat(9 * 1024 * 1024), /more than 8388608 bytes/],
]) {
  scenario(`a worker that is sent ${what} says so and exits`, async (world) => {
    const { worker, events, event } = await driveWorker(world, TOUCH);
    const { pid } = (await event("command.started")).properties;
    worker.child.stdin.write(`${line}\n`);
    assert.equal((await worker.done).code, 1);
    assert.match(events().at(-1).properties.message, cause);
    assert.equal(isAlive(pid), false);
  });
}

/** A launcher whose command prints something first, and then becomes the real worker. */
const noisy = (script) => spawnByCommand(["bash", "-c", `${script}; exec "$0" "$1" worker`, process.execPath, BIN]);

scenario("the supervisor skips a worker's stray lines, with a notice", async (world) => {
  await superviseInProcess(world, { spawnWorker: noisy(`echo Welcome; echo null; echo '{"v":1,"type":"novel"}'`) });
  world.model.respond = (request) => request.say("Done.");
  const run = await world.start(ONE_AGENT);
  await run.succeeded();
  const notices = run.named("run.notice").filter(({ properties }) => properties.code === "bad_worker_line");
  assert.match(notices.map(({ properties }) => properties.message).join("\n"), /Welcome\n.*null\n.*novel/);
});

for (const [what, script, cause] of [
  ["speaks another version", `echo '{"v":9,"type":"event"}'`, /protocol version 9/],
  ["sends a malformed event", `echo '{"v":1,"type":"event","event":{}}'`, /malformed event/],
  ["sends an overlong line", "head -c 9000000 /dev/zero", /more than 8388608 bytes/],
  ["exits at once", "exit 7", /exited with code 7/],
]) {
  scenario(`a worker that ${what} has crashed, and three crashes fail the run`, async (world) => {
    await superviseInProcess(world, { spawnWorker: noisy(script) });
    const run = await world.start(ONE_AGENT);
    const { properties } = await run.ended();
    assert.match(properties.error, cause);
    assert.deepEqual([properties.reason, run.named("worker.started").length], ["launch_failed", 3]);
  });
}

scenario("a killed worker is relaunched inside its stage, with its tools ended and its steers kept", async (world) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).think("hmm", "sig-1").shell("echo once >> ran; echo going; sleep 600");
  await run.event("agent.tool.output.delta");
  await run.steer("do not lose me");
  await world.kill((await run.summary()).worker_pid);

  const request = await world.model.next();
  assert.equal(isAlive(run.named("agent.tool.started")[0].properties.pid), false);
  assert.deepEqual([request.steers, world.read("ran")], [["do not lose me"], "once\n"]);
  assert.deepEqual(request.body.messages[1].content[0], { type: "thinking", thinking: "hmm", signature: "sig-1" });
  request.say("Done.");
  await run.succeeded();
  assert.deepEqual(run.path(), ["work@1"]);
});

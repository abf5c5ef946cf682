// A run in a container: steering, crashes, parking, and the container's life.
import assert from "node:assert/strict";
import { newMark, onBothEngines, sleepers, startInside, useEngine, withEngine } from "../support/containers.ts";
import { eventually } from "../support/processes.ts";
import { workflow } from "../support/world.ts";

onBothEngines("a steer, an interrupt, an undo, a killed worker and apply", async (world) => {
  const agent = await startInside(world);
  const { run } = agent;
  const mark = newMark();
  assert.equal(await agent.out(`echo kept > /installed; sleep ${mark}0 > /dev/null 2>&1 & echo ok`), "ok");

  agent.request.shell("until [ -e go ]; do sleep 0.02; done; rm go");
  await run.event("agent.tool.started", ({ properties }) => /until/.test(properties.arguments.command));
  await run.steer("a steer");
  agent.write("go", "");
  assert.deepEqual((await agent.next()).steers, ["a steer"]);

  // A grandchild, one that ignores SIGTERM, one without its environment, and one in a session of its own.
  agent.request.shell(`sh -c 'sleep ${mark}1; :' & (trap '' TERM; sleep ${mark}2; :) > /dev/null 2>&1 &
    (env -i sleep ${mark}3 &); setsid sleep ${mark}4 > /dev/null 2>&1 & echo begun; wait`);
  await eventually(() => sleepers(mark).length === 5);
  await run.steer("stop that", { interrupt: true });
  assert.match((await agent.next()).toolResults.at(-1).content, /begun/);
  assert.deepEqual(
    sleepers(mark).filter((each) => each !== "4"),
    ["0"],
    "an earlier command's server goes on",
  );
  await eventually(() => sleepers(mark).length === 1);

  await agent.shell(`echo wrong > api.js; sleep ${mark}5 > /dev/null 2>&1 &`);
  await agent.undo({ text: "not so" });
  await agent.next();
  assert.deepEqual([await agent.out("head -1 api.js"), sleepers(mark)], ["one", ["0"]]);

  agent.request.shell(`setsid sleep ${mark}6 & sleep ${mark}7`);
  await eventually(() => sleepers(mark).length === 3);
  await world.kill((await run.summary()).worker_pid);
  await agent.next();
  assert.deepEqual([sleepers(mark), await agent.out("cat /installed")], [[], "kept"]);

  await agent.call("write_file", { file_path: "new.txt", content: "made inside\n" });
  await agent.finish();
  assert.deepEqual(world.containers(run), []);
  await world.ok(["apply", "last"]);
  assert.equal(world.read("new.txt"), "made inside\n");
});

onBothEngines("nothing goes on running when the supervisor and the worker are both killed", async (world) => {
  const agent = await startInside(world);
  const mark = newMark();
  agent.request.shell(`setsid sleep ${mark}1 & sleep ${mark}2`);
  await eventually(() => sleepers(mark).length === 2);
  const [supervisor, { worker_pid }] = [await world.supervisorPid(), await agent.run.summary()];
  process.kill(worker_pid, "SIGSTOP");
  await world.kill(supervisor);
  process.kill(-worker_pid, "SIGKILL");
  await eventually(() => sleepers(mark).length === 0);
  await world.cli(["cancel", "last"]);
  await eventually(() => world.containers(agent.run).length === 0);
});

onBothEngines(
  "it is stopped while the run is parked, has a shell, and keeps what was installed",
  async (world) => {
    world.commit();
    const run = await world.start(
      workflow(`install [script="echo kept > /installed"]; gate [shape=hexagon]; use [script="cat /installed"]
      start -> install -> gate; gate -> use [label="Yes"]; use -> exit`),
    );
    await run.event("interview.started");
    await eventually(() => world.containers(run).join() === "stopped");
    const { code, stdout } = await world.cli(["shell", "last"], {
      input: "cat /installed; ls flow.fabro; env; exit 7",
    });
    assert.deepEqual([code, /^kept\nflow.fabro\n/.test(stdout), /API_KEY/.test(stdout)], [7, true, false]);
    assert.deepEqual(world.containers(run), ["stopped"]);
    await run.answer("yes");
    await run.succeeded();
    assert.deepEqual([run.outputs().at(-1), world.containers(run)], ["kept\n", []]);
    const later = await world.cli(["shell", "last"], { input: "ls flow.fabro /installed" });
    assert.deepEqual([later.stdout, world.containers(run)], ["flow.fabro\n", []]);
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

onBothEngines(
  "a preserved container is there for a continuation, and prune takes it once its runs are gone",
  async (world) => {
    const agent = await startInside(world, { args: ["--preserve-sandbox"] });
    await agent.shell("echo kept > /installed");
    await agent.finish();
    assert.deepEqual((await world.json(["system", "prune", "--yes"])).containers, []);
    const next = world.handle((await world.ok(["continue", "last", "-d", "more"])).trim());
    await agent.next();
    assert.equal(await agent.out("cat /installed"), "kept");
    agent.request.say("Done.");
    await (await next).succeeded();
    assert.deepEqual(world.containers(agent.run), ["stopped"]);
    for (const _ of [1, 2]) await world.ok(["rm", "last", "--force"]);
    assert.equal((await world.json(["system", "prune"])).containers.length, 1);
    await world.ok(["system", "prune", "--yes"]);
    assert.deepEqual(world.containers(agent.run), []);
  },
);

withEngine("podman", "a run that the supervisor ends leaves no container", async (world) => {
  const agent = await startInside(world);
  for (let deaths = 1; deaths <= 3; deaths++) {
    await world.kill((await agent.run.summary()).worker_pid);
    if (deaths < 3) await agent.next();
  }
  await agent.run.event("run.failed");
  await eventually(() => world.containers(agent.run).length === 0);
});

withEngine("podman", "each isolated branch has a container, with what was installed before", async (world) => {
  world.commit();
  const branch = (name) => `${name} [script="cat /installed; ls /by-*; touch /by-${name} ${name}.txt"]`;
  const run = await world.finish(`install [script="echo kept > /installed; touch /by-trunk"]
    fork [shape=component, isolate=true, max_parallel=1]; join [shape=tripleoctagon]; ${branch("a")}; ${branch("b")}; ${branch("after")}
    start -> install -> fork; fork -> a -> join; fork -> b -> join; join -> after -> exit`);
  assert.deepEqual(run.outputs().slice(1), Array(3).fill("kept\n/by-trunk\n"));
  assert.deepEqual([run.end.status, world.containers(run)], ["succeeded", []]);
  assert.equal(world.engine("images", "--quiet", `localhost/fabro-${run.id.toLowerCase()}*`), "");
});

for (const image of ["busybox-only", "busybox-bash", "bash-as-sh", "dash-as-sh"])
  withEngine("docker", `commands behave as they do outside, on ${image}`, async (world) => {
    useEngine(world, "docker", { image: `localhost/${image}` });
    const agent = await startInside(world);
    const result = async (command) => (await agent.call("shell", { command })).content.trim();
    assert.equal(await result("printf 'no newline é'; exit 3"), "Exit code: 3\nno newline é");
    assert.equal(await agent.out("echo oops > /dev/stderr; cat"), "oops");
    assert.equal(await agent.out("cat <<'EOF'\n$HOME \\ '\nEOF"), "$HOME \\ '");
    assert.equal(await agent.out(`: ${"x".repeat(300_000)}; echo long`), "long");
    assert.match(await agent.out("seq 300000"), /\n300000$/);
    assert.match(await result("echo 'unclosed"), /^Exit code: 2/);
    assert.equal(await result("trap 'kill 0' EXIT; echo group"), "Exit code: 143\ngroup");
    await agent.shell("(until [ -e go ]; do sleep 0.02; done; echo late; touch gone) &");
    assert.equal(await agent.out("touch go; until [ -e gone ]; do sleep 0.02; done; echo own"), "own");
    const mark = newMark();
    agent.request.shell(`(trap '' TERM; sleep ${mark}1; :) & setsid sleep ${mark}2 & sleep ${mark}3`);
    await eventually(() => sleepers(mark).length === 3);
    await agent.run.steer("stop that", { interrupt: true });
    await agent.next();
    await eventually(() => sleepers(mark).length === 0);
    await agent.call("read_file", { file_path: "api.js" });
    assert.match(await result("kill -KILL -1; kill -KILL 0"), /^Exit code: 137/);
    await eventually(async () => (await agent.out("echo again")) === "again");
    assert.match((await agent.call("read_file", { file_path: "api.js" })).content, /seven/);
    await agent.finish();
  });

withEngine("docker", "a resumed run's new container is prepared again", async (world) => {
  useEngine(world, "docker", { more: '[[run.prepare.steps]]\nscript = "echo prepared > /installed"' });
  const agent = await startInside(world);
  await world.ok(["cancel", "last"]);
  await agent.run.event("run.failed");
  await world.ok(["resume", "last", "-d"]);
  await agent.next();
  assert.equal(await agent.out("cat /installed"), "prepared");
});

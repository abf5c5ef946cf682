import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { onMachines, startFarHost } from "../support/machines.ts";
import { eventually, isAlive } from "../support/processes.ts";
import { BIN, ONE_AGENT, workflow } from "../support/world.ts";

const PROGRAMS = ["sshd", "ssh", "ip", "nsenter"];

onMachines("the link is cut in a tool, with a steer in flight, at the real intervals", PROGRAMS, async (world) => {
  const far = await startFarHost(world);
  world.commit();
  world.settings(`[launchers.far]\ncommand = ${JSON.stringify([...far.ssh, process.execPath, BIN, "worker"])}`);
  const run = await world.start(ONE_AGENT, ["--on", "far"]);
  // ip writes its line in pieces, and echo in one.
  (await world.model.next()).shell("echo $(ip -brief address show far); sleep 600");
  assert.match((await run.event("agent.tool.output.delta")).properties.delta, /10\.99\.0\.2/);
  const pids = ["worker.connected", "agent.tool.started"].map((name) => run.named(name)[0].properties.pid);

  far.cut();
  assert.equal((await run.steer("in flight", { interrupt: true })).status, "accepted");
  const lost = await run.event("run.notice", ({ properties }) => /silent for 15 s/.test(properties.message));
  await eventually(() => !pids.some(isAlive));
  assert.match(
    (await run.event("run.notice", ({ properties }) => properties.code === "launcher_failed")).properties.message,
    /ssh: connect/,
  );
  far.heal();
  const request = await world.model.next();
  assert.deepEqual(request.steers, ["in flight"]);
  request.say("Done.");
  await run.succeeded();
  assert.equal(run.named("agent.steering.injected").length, 1);
  assert.ok(Date.parse(run.named("worker.started")[1].ts) - Date.parse(lost.ts) > 29_900);
});

onMachines(
  "a supervisor on another machine is used through a forwarded socket, and goes on while that is closed",
  PROGRAMS,
  async (world) => {
    const far = await startFarHost(world);
    const [ssh, ...there] = far.ssh;
    world.write(
      "flow.fabro",
      workflow(
        'work [prompt="Work"]; gate [shape=hexagon, label="Ship it?"]; start -> work -> gate; gate -> exit [label="Yes"]',
      ),
    );
    const variables = Object.entries(world.env)
      .map(([name, value]) => `${name}='${value}'`)
      .join(" ");
    const started = await world.exec(
      ssh,
      [...there, `cd '${world.project}' && ${variables} ${process.execPath} ${BIN} run flow.fabro -d`],
      { input: "" },
    ).done;
    assert.equal(started.code, 0, started.stderr);

    const socket = `${world.root}/forwarded.sock`;
    const forward = async () => {
      rmSync(socket, { force: true });
      const tunnel = world.exec(ssh, ["-N", "-L", `${socket}:${world.home}/fabro.sock`, ...there]);
      await eventually(() => world.exists(socket));
      return tunnel;
    };
    const laptop = { env: { FABRO_HOME: `${world.root}/laptop`, FABRO_SERVER: socket }, cwd: "/" };
    const tunnel = await forward();
    assert.match(await world.ok(["ps"], laptop), /flow/);
    const watcher = world.spawn(["attach", "last"], laptop);
    const request = (await world.model.next()).delta("Before.\n");
    await watcher.shows(/work@1/);
    await world.ok(["steer", "last", "from the laptop"], laptop);

    await (tunnel.child.kill() && tunnel.done);
    request.finish();
    (await world.model.next()).say("While it was closed.");
    await (await world.handle(started.stdout.trim())).event("run.blocked");
    await forward();
    await watcher.shows(/steer delivered.*While it was closed.*Ship it\?/s);
    await world.ok(["answer", "last", "yes"], laptop);
    assert.deepEqual([(await watcher.done).code, world.exists(laptop.env.FABRO_HOME)], [0, false]);
  },
);

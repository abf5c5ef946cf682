// Daytona's API is a stand-in, and so is ssh here. test/machines has the same with a real sshd.
import assert from "node:assert/strict";
import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { startDaytona } from "../support/daytona.ts";
import { eventually } from "../support/processes.ts";
import { farHome } from "../support/remote.ts";
import { refusal, runScripts, stages } from "../support/repository.ts";
import { scenario, workflow } from "../support/world.ts";

const DAYTONA = '[run.sandbox]\nprovider = "daytona"\n';

async function setUp(world) {
  const { home } = farHome(world);
  const ssh = `#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift 2; exec env -i PATH="$PATH" HOME=${home} sh -c "$*"\n`;
  chmodSync(world.write(join(world.root, "bin/ssh"), ssh), 0o755);
  world.env.PATH = `${world.root}/bin:${world.env.PATH}`;
  world.commit({ a: "a\n" });
  world.write("../flow.fabro", workflow(stages("true")));
  return startDaytona(world);
}
const isSettled = (world) => readdirSync(join(world.home, "server.sandboxes")).length === 0;

scenario("a sandbox is made from the settings of either dialect, and kept only if they say so", async (world) => {
  const daytona = await setUp(world);
  const madeBy = async (toml) => {
    world.settings(toml);
    const run = await runScripts(world, "test -z $DAYTONA_API_KEY", [], { env: { DAYTONA_TARGET: "eu" } });
    await eventually(() => isSettled(world));
    const {
      name,
      labels: { "sh.fabro.run": id, ...labels },
      target,
      autoDeleteInterval,
      buildInfo,
      ...rest
    } = daytona.created.at(-1);
    assert.deepEqual([name, id, target, autoDeleteInterval], [`fabro-${run.id.toLowerCase()}`, run.id, "eu", -1]);
    return { ...rest, ...labels, ...(buildInfo && { from: buildInfo.dockerfileContent.split("\n")[0] }) };
  };
  const snapshot = `${DAYTONA}[run.sandbox.daytona]\nauto_stop_interval = 60\nlabels = { team = "a" }\nnetwork = { allow_list = ["10.0.0.0/8"] }
    [run.sandbox.daytona.snapshot]\nname = "tools"\ncpu = 4\nmemory = 8\ndisk = "10GiB"\ndockerfile = "FROM ubuntu"`;
  const common = { autoStopInterval: 60, team: "a", networkAllowList: "10.0.0.0/8" };
  assert.deepEqual(await madeBy(snapshot), { ...common, cpu: 4, memory: 8, disk: 10, from: "FROM ubuntu" });
  daytona.snapshots.set("tools", { cpu: 4, mem: 8, disk: 10 });
  assert.deepEqual(await madeBy(snapshot), { ...common, snapshot: "tools" });
  assert.deepEqual(daytona.states(), []);

  const environment = `[environments.default]\nprovider = "daytona"\nimage = { ref = "python:3" }\nresources = { cpu = 2, memory = "4GB" }
    lifecycle = { preserve = true, auto_stop = "30m" }\nvolumes = [{ id = "data", mount_path = "/data" }]`;
  assert.deepEqual(await madeBy(environment), {
    cpu: 2,
    memory: 4,
    autoStopInterval: 30,
    volumes: [{ volumeId: "data", mountPath: "/data" }],
    from: "FROM python:3",
  });
  assert.deepEqual(daytona.states(), ["stopped"]);
});

scenario("a supervisor that is killed while a sandbox is made, or before it is deleted, leaks none", async (world) => {
  const daytona = await setUp(world);
  world.settings(DAYTONA);
  await world.ok(["ps"]);
  let pid = await world.supervisorPid();
  daytona.hooks.created = () => world.kill(pid);
  daytona.hooks.delete = () => [503, { message: "Try again later" }];
  const id = (await world.ok(["create", "../flow.fabro"])).trim();
  await world.cli(["start", id]);
  await eventually(() => daytona.created.length === 1);
  await world.ok(["wait", id]);
  await world.ok(["rm", id]);
  pid = await world.supervisorPid();
  await world.kill(pid);
  assert.deepEqual([daytona.created.length, daytona.sandboxes.size], [1, 1]);
  daytona.hooks = {};
  await world.ok(["ps"]);
  await eventually(() => daytona.sandboxes.size === 0 && isSettled(world));
});

scenario(
  "a sandbox that cannot be deleted, or has unsent files, or whose supervisor stops, is stopped",
  async (world) => {
    const daytona = await setUp(world);
    world.settings(DAYTONA);
    const doctorSays = (pattern) => eventually(async () => pattern.test((await world.cli(["doctor"])).stdout));
    daytona.hooks.delete = () => [403, { message: "Not allowed" }];
    await runScripts(world, "true");
    await doctorSays(/✗ Daytona sandbox fabro-\w+: .*403: Not allowed/);
    assert.deepEqual(daytona.states(), ["stopped"]);
    daytona.hooks = {};
    await world.ok(["server", "restart"]);
    await eventually(() => isSettled(world));

    const kept = await runScripts(world, "echo out > .gitignore; git init -q out/app");
    await doctorSays(/! Daytona sandbox .* kept/);
    await eventually(() => daytona.states().join() === "stopped");
    await world.ok(["rm", "--force", kept.id]);
    await eventually(() => daytona.sandboxes.size === 0 && isSettled(world));

    await (await world.start(workflow(stages("sleep 1000")))).event("command.started");
    await world.ok(["server", "stop"]);
    assert.deepEqual(daytona.states(), ["stopped"]);
  },
  { timeout: 180_000 },
);

scenario("a refusal, a failed build and a rule that cannot hold are named, and leave nothing", async (world) => {
  const daytona = await setUp(world);
  const failure = (toml, env) => {
    world.settings(DAYTONA + toml);
    return refusal(world, ["run", "../flow.fabro"], { env });
  };
  assert.match(await failure("", { DAYTONA_API_KEY: "" }), /Set DAYTONA_API_KEY/);
  assert.match(await failure('[run.sandbox.daytona]\nnetwork = "block"'), /cannot reach its model/);
  assert.match(await failure("[run.sandbox.daytona.snapshot]\ncpu = 8"), /default snapshot has fixed resources/);
  assert.match(
    await failure('[run.sandbox.daytona.snapshot]\nname = "none"'),
    /model's key go to a Daytona.*no snapshot "none"/s,
  );
  assert.match(await failure("", { DAYTONA_API_KEY: "wrong" }), /401: Invalid credentials\. Check DAYTONA_API_KEY/);
  daytona.hooks.created = (sandbox) =>
    void Object.assign(sandbox, { state: "build_failed", errorReason: "no such image" });
  assert.match(await failure(""), /did not start: no such image/);
  await eventually(() => daytona.sandboxes.size === 0 && isSettled(world));
});

scenario(
  "a repository needs trust to choose Daytona, and to send an ignored file away",
  async (world) => {
    const daytona = await setUp(world);
    world.write("workflow.fabro", workflow(stages("true")));
    world.write("workflow.toml", DAYTONA);
    assert.match(
      await refusal(world, ["run", "workflow.toml"]),
      /send your files and your model's key to a Daytona sandbox/,
    );
    await world.ok(["run", "workflow.toml", "--sandbox", "local"]);
    world.write("workflow.toml", '[run.workspace]\ncopy = [".env*"]');
    assert.match(
      await refusal(world, ["run", "workflow.toml", "--sandbox", "daytona"]),
      /ignored files.*another machine/,
    );
    assert.deepEqual(daytona.created, []);
  },
  { env: { FABRO_TRUST: "" } },
);

// The install is moved, replaced or missing while its supervisor, its workers and its commands are running.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../support/processes.ts";
import { heldUntil, ROOT, scenario, workflow } from "../support/world.ts";

/** Its agent stage loads a provider's client, the prices and ripgrep only after `world.release("go")`. */
const LATE_AGENT = workflow(`hold [script="${heldUntil("go")}"]; work [prompt="Work"]; start -> hold -> work -> exit`);

function installAt(world, name) {
  const directory = join(world.root, name);
  mkdirSync(directory);
  for (const part of ["bin", "dist", "package.json"])
    cpSync(join(ROOT, part), join(directory, part), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(directory, "node_modules"));
  return directory;
}

const fabro = (world, install, ...args) =>
  world.exec(process.execPath, [join(install, "bin", "fabro.js"), ...args], { input: "" });

async function startFrom(world, install, ...args) {
  world.model.respond = (request) =>
    request.toolResults.length > 0 ? request.say("Done.") : request.tool("grep", { pattern: "digraph" }).finish();
  const { stdout, stderr } = await fabro(world, install, "run", world.write("flow.fabro", LATE_AGENT), "-d", ...args)
    .done;
  assert.match(stdout, /^\w{26}\n$/, stderr);
  const run = await world.handle(stdout.trim());
  await run.event("command.started");
  return run;
}

async function finishes(world, run) {
  world.release("go");
  await run.succeeded();
  assert.match(run.named("agent.tool.completed")[0].properties.output, /flow\.fabro/);
}

/** Turns it into another build, whose chunks all have other names. */
function replaceBuild(install) {
  const dist = join(install, "dist");
  const renamed = (text) => text.replace(/(-[A-Z0-9]{8})\.js\b/g, "$1-new.js");
  for (const name of readdirSync(dist).filter((name) => /\.m?js$/.test(name))) {
    const text = readFileSync(join(dist, name), "utf8");
    rmSync(join(dist, name));
    writeFileSync(join(dist, renamed(name)), renamed(text));
  }
  writeFileSync(join(dist, "build-id"), "another");
}

async function checkOf(world, name) {
  const { stdout } = await world.cli(["doctor", "--json"]);
  return JSON.parse(stdout).sections[0].checks.find((check) => check.name === name);
}

/** `wait` has loaded all that it starts with once it says that the run is paused. */
async function waiterOn(world, install, run) {
  await run.api("POST", "/pause");
  world.release("go");
  await run.event("run.paused");
  const waiter = fabro(world, install, "wait", run.id);
  await waiter.shows(/The run is paused/);
  return waiter;
}

scenario(
  "after the install moves, runs go on and start, and the next run replaces the idle supervisor",
  async (world) => {
    const [old, moved] = [installAt(world, "old"), join(world.root, "moved")];
    const first = await startFrom(world, old);
    await fabro(world, old, "server", "install").done;
    const supervisor = await world.supervisorPid();
    renameSync(old, moved);

    const second = await startFrom(world, moved);
    await world.kill((await first.summary()).worker_pid);
    assert.equal((await first.api("GET", "/graph")).status, 200);
    assert.equal((await world.open("GET", "/")).resume().statusCode, 200);
    assert.match((await checkOf(world, "Supervisor")).summary, /moved or replaced/);
    assert.match((await checkOf(world, "Service")).summary, /old\/bin\/fabro\.js, which is gone/);
    await finishes(world, first);
    await finishes(world, second);
    assert.equal(await world.supervisorPid(), supervisor);

    await finishes(world, await startFrom(world, moved));
    const { pid, install } = (await world.api("GET", "/health")).body;
    assert.deepEqual([pid === supervisor, install], [false, { directory: moved, changed: false, fault: null }]);
  },
);

scenario("a worker is relaunched while dist is missing, and doctor says when none can be", async (world) => {
  const install = installAt(world, "install");
  const run = await startFrom(world, install);
  rmSync(join(install, "dist"), { recursive: true });
  await world.kill((await run.summary()).worker_pid);
  await finishes(world, run);

  rmSync(join(world.home, "server.build"), { recursive: true });
  const { status, summary, remediation } = await checkOf(world, "Supervisor");
  assert.match(`${status}: ${summary} ${remediation}`, /^error: .*cannot start its workers.*fabro server restart/);
});

scenario("a worker behind a launcher outlives the files that it was started from", async (world) => {
  const install = installAt(world, "far");
  const command = [process.execPath, join(install, "bin", "fabro.js"), "worker"];
  world.settings(`[launchers.far]\ncommand = ${JSON.stringify(command)}`);
  const run = await startFrom(world, ROOT, "--on", "far");
  replaceBuild(install);
  await finishes(world, run);
});

for (const [what, change] of [
  ["replaced", replaceBuild],
  ["moved", (install) => renameSync(install, `${install}-moved`)],
]) {
  scenario(`wait starts a supervisor after its install was ${what}`, async (world) => {
    const install = installAt(world, "install");
    const run = await startFrom(world, install);
    const waiter = await waiterOn(world, install, run);
    change(install);
    await world.kill(await world.supervisorPid());
    // Only the waiter can bring one back.
    await eventually(() => run.api("POST", "/cancel").catch(() => waiter.child.exitCode !== null));
    assert.match((await waiter.done).stdout, /^cancelled/);
  });
}

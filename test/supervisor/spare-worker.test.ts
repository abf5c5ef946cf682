import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { commandLineOf, eventually, isAlive, processesWithHome } from "../support/processes.ts";
import { ONE_AGENT, scenario } from "../support/world.ts";

const workersIn = (world) => processesWithHome(world.root).filter((pid) => / worker\b/.test(commandLineOf(pid)));

const spareBeside = (world, taken) => eventually(() => workersIn(world).find((pid) => !taken.includes(pid)));

scenario(
  "a spare worker takes over from one that died, then takes a new run, and goes with the supervisor",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    await world.model.next();
    const { worker_pid: first } = await run.summary();
    const spare = await spareBeside(world, [first]);
    const log = `${world.home}/runs/${run.id}/worker.log`;
    appendFileSync(log, "last words\n");
    await run.steer("before the death");
    await world.kill(first);
    assert.deepEqual((await world.model.next()).steers, ["before the death"]);
    assert.deepEqual([(await run.summary()).worker_pid, readFileSync(log, "utf8")], [spare, "last words\n"]);

    const next = await spareBeside(world, [first, spare]);
    const other = await world.start(ONE_AGENT);
    await world.model.next();
    assert.equal((await other.summary()).worker_pid, next);

    const last = await spareBeside(world, [first, spare, next]);
    await world.ok(["server", "stop"]);
    assert.equal(isAlive(last), false);
  },
);

scenario(
  "one that no run takes is dismissed",
  async (world) => {
    const run = await world.start(ONE_AGENT);
    // The spare may have come and gone by the time the model is asked.
    const spare = await spareBeside(world, [(await run.event("worker.started")).properties.pid]);
    await eventually(() => !isAlive(spare));
    (await world.model.next()).say("Done.");
    await run.succeeded();
  },
  { env: { FABRO_STANDBY_MS: "1500" } },
);

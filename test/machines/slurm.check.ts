import assert from "node:assert/strict";
import { onMachines, startSlurm } from "../support/machines.ts";
import { eventually } from "../support/processes.ts";
import { BIN, ONE_AGENT } from "../support/world.ts";

onMachines(
  "more runs than slots queue, are steered and finish, and one that is scancelled is relaunched",
  ["slurmctld", "slurmd", "srun", "munged"],
  async (world) => {
    const slurm = await startSlurm(world, 2);
    world.settings(
      `[launchers.cluster]\ncommand = ${JSON.stringify(["srun", "--unbuffered", process.execPath, BIN, "worker"])}\nmax_runs = 200`,
    );
    const runs = [];
    for (const goal of ["0", "1", "2", "3", "4"])
      runs.push(await world.start(ONE_AGENT, ["--on", "cluster", "--goal", goal]));
    const held = [await world.model.next(), await world.model.next()];
    const states = async () => (await slurm("squeue", "-h", "-o", "%T")).split("\n").sort().join();
    await eventually(async () => (await states()) === "PENDING,PENDING,PENDING,RUNNING,RUNNING");
    const kinds = await Promise.all(runs.map(async (run) => (await run.summary()).status.kind));
    assert.deepEqual(kinds.toSorted(), ["running", "running", "starting", "starting", "starting"]);
    for (const run of runs) await run.steer(`for ${run.id}`);

    const [unwanted] = runs.splice(kinds.lastIndexOf("starting"), 1);
    await world.ok(["cancel", unwanted.id]);
    await eventually(async () => (await states()) === "PENDING,PENDING,RUNNING,RUNNING");
    await slurm("scancel", (await slurm("squeue", "-h", "-t", "RUNNING", "-o", "%i")).split("\n")[0]);
    await Promise.race(held.map(({ closed }) => closed));
    world.model.respond = (request) => request.say(request.steers.join());
    for (const request of held) request.say("Nearly done.");
    for (const run of runs) await run.succeeded();
    assert.deepEqual(
      runs.map((run) => run.named("agent.message").at(-1).properties.text),
      runs.map(({ id }) => `for ${id}`),
    );
    assert.deepEqual(runs.map((run) => run.named("worker.connected").length).sort(), [1, 1, 1, 2]);
  },
);

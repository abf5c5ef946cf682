// What ten times the size costs. Memory is the highest RSS of the process that does the work.
import { statSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { copyRun, stretchableRun } from "../support/stored-runs.ts";
import { heldUntil, ONE_AGENT, workflow } from "../support/world.ts";
import { cpuSeconds, figure, peakMibOf, timeOf } from "./measure.ts";
import { chain } from "./workflows.ts";

/** Runs a graph that ends in the node `last`, and measures its worker there. */
async function ofWorker(world, body) {
  const run = await world.start(workflow(`${body}\nlast [script="${heldUntil("never")}"]; last -> exit`));
  const { ts } = await run.stage("command.started", "last@1");
  const { worker_pid, start_time } = await run.summary();
  const measured = {
    time: Date.parse(ts) - Date.parse(start_time),
    memory: peakMibOf(worker_pid),
    disk: statSync(run.journalPath).size,
  };
  await world.ok(["cancel", run.id]);
  world.model.requests.length = 0;
  return measured;
}

const SUBJECTS = {
  async rounds(world, count) {
    // The model server reads every request whole, and that is not our work.
    let theirs = 0;
    world.model.respond = (request) => {
      if (request.rounds < count) request.shell(`echo ${request.rounds}`);
      else request.say("Done.");
      theirs += performance.now() - request.receivedAt;
      world.model.requests.length = 0;
    };
    const measured = await ofWorker(world, 'work [prompt="Work"]; start -> work -> last');
    return { ...measured, time: measured.time - theirs };
  },
  stages(world, count) {
    world.model.respond = (request) => request.say("Done.");
    return ofWorker(
      world,
      chain(count, (index) => (index % 2 === 0 ? 'script="echo ok"' : 'prompt="Go on"')).replace(/exit$/, "last"),
    );
  },
  branches(world, count) {
    const branches = Array.from(
      { length: count },
      (_, index) => `b${index} [script="true"]; fork -> b${index} -> join`,
    );
    return ofWorker(
      world,
      `fork [shape=component]; join [shape=tripleoctagon]; start -> fork; join -> last\n${branches.join("\n")}`,
    );
  },
  async events(world, count) {
    const { run, stretch } = await stretchableRun(world);
    await world.ok(["server", "stop"]);
    const id = copyRun(world, run, stretch(count));
    const time = await timeOf(() => world.sh(`fabro events ${id} > /dev/null`));
    return {
      time,
      memory: peakMibOf(await world.supervisorPid()),
      disk: statSync(`${world.home}/runs/${id}/events.jsonl`).size,
    };
  },
  async watchers(world, count) {
    await world.ok(["server", "restart"]);
    const run = await world.start(ONE_AGENT);
    const request = await world.model.next();
    for (let index = 0; index < count; index++)
      (await world.open("GET", `/api/v1/runs/${run.id}/attach?live=true`)).resume();
    const pid = await world.supervisorPid();
    const before = cpuSeconds(pid);
    for (let index = 0; index < 1000; index++) await delay(2, request.delta("word "));
    request.finish();
    await run.succeeded();
    return { time: cpuSeconds(pid) - before, memory: peakMibOf(pid), disk: statSync(run.journalPath).size };
  },
};

export async function benchGrowth(world) {
  world.model.isStrict = false;
  const rows = [];
  for (const [name, count] of Object.entries({ rounds: 50, stages: 100, branches: 50, events: 10_000, watchers: 20 })) {
    const [small, large] = [await SUBJECTS[name](world, count), await SUBJECTS[name](world, 10 * count)];
    const ratios = Object.keys(small).map((key) => `${(large[key] / small[key]).toFixed(1)}`);
    rows.push(figure(`${10 * count} ${name} against ${count}: time, memory, disk`, `${ratios.join(", ")} x`, "12 x"));
  }
  return rows;
}

import { statSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { DAY_MS } from "@fabro/format";
import { commandLineOf, processesWithHome } from "../support/processes.ts";
import { copyRun, stretchableRun } from "../support/stored-runs.ts";
import { ONE_AGENT, World, workflow } from "../support/world.ts";
import { bytesReadBy, figure, mibOf, repeated, timeOf, timing } from "./measure.ts";

const GATE = workflow(
  'gate [shape=hexagon]; work [prompt="Work"]; start -> gate; gate -> work [label="Yes"]; work -> exit',
);
const STEER = ["steer", "last", "a correction", "--stage", "work"];

const daysAgo = (days) => (events) =>
  events.map((event) => ({ ...event, ts: new Date(Date.parse(event.ts) - days * DAY_MS).toISOString() }));

/** From its spawn to its first answer. */
async function timeStart(world) {
  await world.ok(["server", "stop"]);
  return timeOf(async () => {
    world.spawn(["supervisor"]);
    while (!(await world.api("GET", "/health").catch(() => delay(2))));
  });
}

export async function benchCrowd(world) {
  const finished = await world.finish('x [script="true"]; start -> x -> exit');
  const parked = await world.start(GATE);
  await parked.event("run.blocked");
  await world.ok(["server", "stop"]);
  for (let count = 1; count < 10_000; count++) copyRun(world, finished, daysAgo(count / 100));
  for (let count = 1; count < 1000; count++) copyRun(world, parked);
  const unindexed = await timeOf(() => world.ok(["server", "start"]));
  const starts = await repeated(5, () => timeStart(world));
  await delay(2000);
  const workers = processesWithHome(world.root).filter((pid) => / worker/.test(commandLineOf(pid)));
  const listings = await repeated(15, () => timeOf(() => world.ok(["ps"])));
  const wholeListings = await repeated(15, () => timeOf(() => world.ok(["ps", "-a"])));

  const lookups = await repeated(40, () => timeOf(() => world.api("GET", "/api/v1/runs/resolve?selector=last")));

  const empty = await World.create();
  await (await empty.start(GATE)).event("run.blocked");
  await empty.ok(["server", "restart"]);
  const steers = await repeated(40, async () => [
    await timeOf(() => world.ok(STEER)),
    await timeOf(() => empty.ok(STEER)),
  ]).finally(() => empty.close());
  return [
    timing("10,000 finished and 1,000 parked runs: the supervisor's start", starts, "500 ms"),
    figure("The same, with no index", `${unindexed.toFixed(0)} ms`),
    figure("Its worker processes", String(workers.length), "0"),
    figure("Its RSS, after the commands below", `${mibOf(await world.supervisorPid()).toFixed(0)} MiB`, "150 MiB"),
    timing("`ps` there: the parked runs, and the 100 of the last day", listings, "300 ms"),
    timing("`ps -a` there: all 11,000", wholeListings, "300 ms"),
    timing("Finding the run that `last` names there", lookups, ""),
    timing(
      "`steer` there",
      steers.map(([crowded]) => crowded),
      "as in an empty home",
    ),
    timing(
      "`steer` in a home with one run",
      steers.map(([, alone]) => alone),
      "",
    ),
  ];
}

export async function benchLongJournal(world) {
  const { run, stretch } = await stretchableRun(world);
  await world.ok(["server", "stop"]);
  const id = copyRun(world, run, stretch(500_000));
  for (const command of ["start", "restart"]) await world.ok(["server", command]);
  const pid = await world.supervisorPid();
  const before = bytesReadBy(pid);
  const ms = await timeOf(() => world.api("GET", `/api/v1/runs/${id}/events?since_seq=499901`));
  const [read, size] = [bytesReadBy(pid) - before, statSync(`${world.home}/runs/${id}/events.jsonl`).size].map(
    (bytes) => (bytes / 2 ** 20).toFixed(1),
  );
  return [
    figure(
      "The last page of 500,000 events, after a restart",
      `${ms.toFixed(0)} ms, ${read} of ${size} MiB read`,
      "not the rest",
    ),
  ];
}

export async function benchRelaunch(world) {
  world.model.respond = (request) => request.rounds < 200 && request.shell(`echo round ${request.rounds}; seq 40`);
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const samples = await repeated(15, async () => {
    await delay(2500);
    const { worker_pid } = await run.summary();
    const killedAt = performance.now();
    process.kill(worker_pid, "SIGKILL");
    const request = await world.model.next();
    // Three deaths with no progress between them would fail the run.
    request.shell("true");
    await world.model.next();
    return request.receivedAt - killedAt;
  });
  return [timing("Worker killed to the next model request, after 200 rounds", samples, "300 ms")];
}

import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { ONE_AGENT } from "../support/world.ts";
import { cpuSeconds, figure, mibOf, openFilesOf, post, repeated, timing } from "./measure.ts";

const RUNS = 100;
const DELTA_MS = 20;

/** Makes runs like this one through the API, which spares a process for each. */
function cloner(world, run) {
  const { format_version: _format, run_dir: _directory, ...spec } = run.journal()[0].properties;
  return async () => (await world.api("POST", "/api/v1/runs", { spec, env: world.env, start: true })).body.run_id;
}

const watch = (world, id) =>
  world
    .open("GET", `/api/v1/runs/${id}/attach?live=true&since_seq=1`)
    .then((response) => response.on("error", () => {}));

export async function timeInterrupt(world, id, text) {
  const sentAt = performance.now();
  await post(join(world.home, "fabro.sock"), `/api/v1/runs/${id}/steer`, { text, interrupt: true });
  const request = await world.model.next();
  if (request.steers.at(-1) !== text) throw new Error(`The steer "${text}" went astray.`);
  return { request, ms: request.receivedAt - sentAt };
}

export async function benchLoad(world) {
  await world.ok(["server", "start", "--max-concurrent-runs", String(RUNS + 1)]);
  world.model.isStrict = false;
  const first = await world.start(ONE_AGENT);
  await world.model.next();
  await world.ok(["cancel", first.id]);
  const runs = await repeated(RUNS, async () => ({
    id: await cloner(world, first)(),
    request: await world.model.next(),
  }));
  for (const { id } of runs.slice(0, 20)) (await watch(world, id)).resume();

  // The runs take turns, a tenth of them at a time, and a late turn is made up for.
  let [turns, deltas] = [0, 0];
  const began = performance.now();
  const streaming = setInterval(() => {
    for (; turns < ((performance.now() - began) * 10) / DELTA_MS; turns++)
      for (let index = turns % 10; index < RUNS; index += 10) runs[index].request?.delta("word ") && deltas++;
  }, DELTA_MS / 10);
  const interrupts = (lead) =>
    repeated(300, async (trial) => {
      const run = runs[(trial * 37) % RUNS];
      const { request, ms } = await timeInterrupt(world, run.id, `${lead} ${trial}.`);
      run.request = request;
      await delay(30);
      return ms;
    });
  const workers = (await world.api("GET", "/api/v1/runs?page[limit]=200")).body.data.flatMap(
    ({ worker_pid }) => worker_pid ?? [],
  );
  const groups = [workers, [await world.supervisorPid()], [process.pid]];
  const cpuTimes = () => groups.map((pids) => pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0));
  await delay(15_000);
  const [cpuBefore, measuredAt] = [cpuTimes(), performance.now()];
  const samples = await interrupts("trial");
  const cores = cpuTimes().map(
    (seconds, index) => ((seconds - cpuBefore[index]) * 1000) / (performance.now() - measuredAt),
  );
  const rate = (deltas / RUNS / (performance.now() - began)) * 1000;
  clearInterval(streaming);
  const receipts = await Promise.all(
    runs.map(async ({ id }) => (await world.api("GET", `/api/v1/runs/${id}/steers`)).body.data),
  );
  const delivered = receipts.flat().filter(({ stages }) => stages.length === 1).length;
  const silent = await interrupts("silent");
  return [
    timing(
      `Interrupt among ${RUNS} runs at ${rate.toFixed(0)} deltas a second, with 20 watchers`,
      samples,
      "p99 50 ms",
    ),
    figure("Of those, delivered once", `${delivered} of ${samples.length}`, "all"),
    figure(
      "Cores used by the workers, the supervisor and the driver",
      cores.map((share) => share.toFixed(2)).join(", "),
    ),
    timing("The floor: the same once the streams are silent", silent, ""),
  ];
}

/** Starts a run, and returns a function that times `count` interrupts of it. */
export async function interrupter(world) {
  const run = await world.start(ONE_AGENT);
  let request = await world.model.next();
  return (lead, count) =>
    repeated(count, async (trial) => {
      request.delta("Working");
      await delay(50);
      const result = await timeInterrupt(world, run.id, `${lead} ${trial}.`);
      request = result.request;
      return result.ms;
    });
}

export async function benchNeighbours(world) {
  const interrupts = await interrupter(world);
  // The first are cold, and the conversation grows, so those alone are taken both before and after the flood.
  await interrupts("warming", 20);
  const alone = await interrupts("before", 50);

  const noisy = (await world.ok(["run", "flow.fabro", "-d"])).trim();
  await watch(world, noisy);
  (await world.model.next()).shell("yes 'a line of output, as a test runner prints them'");
  const pids = [await world.supervisorPid(), (await world.api("GET", `/api/v1/runs/${noisy}`)).body.worker_pid];
  await delay(3000);
  const before = pids.map((pid) => mibOf(pid));
  const beside = await interrupts("beside", 100);
  await delay(10_000);
  const memory = pids.map((pid, index) => `${before[index].toFixed(0)} to ${mibOf(pid).toFixed(0)}`);
  await world.ok(["cancel", noisy]);
  alone.push(...(await interrupts("after", 50)));

  return [
    timing("Interrupt, alone", alone, ""),
    timing("The same beside a tool that prints without end, whose watcher reads nothing", beside, "no slower"),
    figure("RSS of the supervisor, and of that worker, over 15 s of it", `${memory.join(", ")} MiB`, "flat"),
  ];
}

export async function benchLeaks(world) {
  const start = cloner(world, await world.finish("start -> exit"));
  const pid = await world.supervisorPid();
  const marks = [];
  let started = 0;
  for (let total = 1000; total <= 5000; total += 1000) {
    const keepStarting = async () => {
      while (started < total && ++started) for await (const _ of await watch(world, await start()));
    };
    await Promise.all([keepStarting(), keepStarting(), keepStarting()]);
    await delay(1000);
    marks.push([mibOf(pid).toFixed(0), openFilesOf(pid)]);
  }
  return [
    figure(
      "The supervisor's RSS after each 1,000 of 5,000 runs",
      `${marks.map(([mib]) => mib).join(", ")} MiB`,
      "flat",
    ),
    figure("Its open files", marks.map(([, files]) => files).join(", "), "flat"),
  ];
}

// The driver and the model server share this process and its clock. A request is stamped when its last byte arrives.
import { setTimeout as delay } from "node:timers/promises";
import { processesWithHome } from "../support/processes.ts";
import { FABRO, FLOOR, PEERS } from "./contenders.ts";
import { median, mibOf, quantile, timing, treeOf } from "./measure.ts";

const INTERRUPTS = 5;
const ROUNDS = 50;
const MEASURES = {
  stream: ["Interrupt during a stream", 1 / 3],
  tool: ["Interrupt during a tool", 1 / 2],
  round: ["One tool round of `true`", 1 / 2],
  start: ["Start to the first model request", 3 / 4],
  Rss: ["Memory of one active run, RSS", 0.6, "MiB"],
  Pss: ["The same, PSS", undefined, "MiB"],
};

/** One agent from start to end, with no warm-up. */
async function session(world, { start, shell }, samples) {
  const began = performance.now();
  const agent = await start(world);
  let request = await world.model.next();
  samples.start.push(request.receivedAt - began);
  await delay(2500);
  const pids = treeOf(await agent.pid());
  for (const name of ["Rss", "Pss"]) samples[name].push(pids.reduce((sum, pid) => sum + mibOf(pid, name), 0));

  for (const kind of ["stream", "tool"]) {
    for (let trial = 0; trial < INTERRUPTS; trial++) {
      if (kind === "stream") request.delta("Working");
      else request.tool(...shell("sleep 30 & sleep 30")).finish();
      await delay(kind === "stream" ? 100 : 300);
      const [text, sentAt] = [`${kind} trial ${trial}`, performance.now()];
      await agent.interrupt(text);
      do request = await world.model.next();
      while (!request.raw.includes(text));
      samples[kind].push(request.receivedAt - sentAt);
    }
  }
  for (let round = 0; round < ROUNDS; round++) {
    const { receivedAt } = request;
    // Each differs, or it would be taken for a loop.
    request.tool(...shell(`true ${round}`)).finish();
    request = await world.model.next();
    samples.round.push(request.receivedAt - receivedAt);
  }
  await agent.close();
  world.model.requests.length = 0;
}

export async function benchSteering(world, { peers, repetitions }) {
  const contenders = [FABRO, FLOOR, ...(peers ? PEERS : [])];
  const blank = () => Object.fromEntries(Object.keys(MEASURES).map((key) => [key, []]));
  const all = contenders.map(blank);
  world.model.isStrict = false;
  for (const { prepare } of contenders) await prepare(world);
  // A first start in a home is not counted.
  for (let repetition = 0; repetition <= Number(repetitions); repetition++) {
    for (const [index, contender] of contenders.entries()) {
      await session(world, contender, repetition === 0 ? blank() : all[index]);
      await delay(500);
    }
  }
  await world.ok(["server", "stop"]);
  // A peer that is killed leaves its tools running.
  for (const pid of processesWithHome(world.root)) process.kill(pid, "SIGKILL");

  const [ours, floor, ...theirs] = all;
  return Object.entries(MEASURES).map(([key, [measure, reach, unit]]) => {
    const ratio = median(ours[key]) / Math.min(...theirs.map((samples) => median(samples[key])));
    const target = reach ? `${reach.toFixed(2)} of the best peer` : "";
    const cells = [floor, ...theirs].map((samples) =>
      [0.5, 0.99].map((fraction) => quantile(samples[key], fraction).toFixed(1)).join(" / "),
    );
    return {
      ...timing(measure, ours[key], peers ? `${target}${target && ": "}it is ${ratio.toFixed(2)}` : target, unit),
      others: cells,
    };
  });
}

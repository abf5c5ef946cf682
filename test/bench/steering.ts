// The driver and the model server share this process and its clock. A request is stamped when its last byte arrives.
import { setTimeout as delay } from "node:timers/promises";
import { ONE_AGENT } from "../support/world.ts";
import { timing } from "./measure.ts";

const RUNS = 4;
const TRIALS = 50;
const TARGET = "15 ms";

async function trials(world, trial) {
  const samples = [];
  for (let count = 0; count < RUNS; count++) {
    const run = await world.start(ONE_AGENT);
    let request = await world.model.next();
    for (let index = 0; index < TRIALS; index++) {
      const began = await trial(run, request, `trial ${index}`);
      request = await world.model.next();
      samples.push(request.receivedAt - began);
    }
    request.say("Done.");
    await run.succeeded();
  }
  return samples;
}

async function interrupt(run, text) {
  // Lets the work of the last trial die down.
  await delay(40);
  const began = performance.now();
  await run.steer(text, { interrupt: true });
  return began;
}

export async function benchSteering(world) {
  const inStream = await trials(world, async (run, request, text) => {
    request.delta(text);
    await run.event("agent.text.delta", ({ properties }) => properties.delta === text);
    return interrupt(run, text);
  });
  const inTool = await trials(world, async (run, request, text) => {
    request.shell(`sleep 30 & echo ${text}; sleep 30`);
    await run.event("agent.tool.output.delta", ({ properties }) => properties.delta === `${text}\n`);
    return interrupt(run, text);
  });
  const rounds = await trials(world, (_run, request) => {
    request.shell("true");
    return request.receivedAt;
  });
  return [
    timing("Interrupt during a stream: POST to the model server", inStream, TARGET),
    timing("Interrupt during a tool", inTool, TARGET),
    timing("One tool round of `true`: request to request", rounds, TARGET),
  ];
}

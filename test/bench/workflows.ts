import { statSync } from "node:fs";
import { workflow } from "../support/world.ts";
import { quantile, timing } from "./measure.ts";

const TRIALS = 3;

function chain(count, attributesOf) {
  const ids = Array.from({ length: count }, (_, index) => `n${index}`);
  return `${ids.map((id, index) => `${id} [${attributesOf(index)}]`).join("\n")}\nstart -> ${ids.join(" -> ")} -> exit`;
}

async function runChain(world, count) {
  const runs = [];
  for (let trial = 0; trial < TRIALS; trial++) {
    const run = await world.finish(chain(count, (index) => (index % 2 === 0 ? 'script="echo ok"' : 'prompt="Go on"')));
    await run.succeeded();
    runs.push({ ms: run.end.duration_ms, bytes: statSync(run.journalPath).size });
  }
  return {
    ms: quantile(
      runs.map(({ ms }) => ms),
      0.5,
    ),
    bytes: runs[0].bytes,
  };
}

export async function benchWorkflows(world) {
  world.write("large.fabro", workflow(chain(9998, (index) => `prompt="Step ${index}", timeout="5m"`)));
  const validations = [];
  for (let trial = 0; trial < 5; trial++) {
    const began = performance.now();
    await world.ok(["validate", "large.fabro"]);
    validations.push(performance.now() - began);
  }
  world.model.respond = (request) => request.say("Done.");
  const [small, large] = [await runChain(world, 100), await runChain(world, 1000)];
  const ratio = (measure, key, unit) => ({
    measure: `1,000 stages against 100: ${measure}`,
    median: `${(large[key] / small[key]).toFixed(1)} x (${large[key]} / ${small[key]} ${unit})`,
    samples: TRIALS,
    target: "12 x",
  });
  return [
    timing("`fabro validate` of 10,000 nodes, the whole process", validations, "1,000 ms"),
    ratio("time", "ms", "ms"),
    ratio("journal", "bytes", "bytes"),
  ];
}

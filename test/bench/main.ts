import { availableParallelism, cpus } from "node:os";
import { table } from "@fabro/cli/output";
import { World } from "../support/world.ts";
import { benchSteering } from "./steering.ts";
import { benchWorkflows } from "./workflows.ts";

const rows = [];
for (const bench of [benchSteering, benchWorkflows]) {
  const world = await World.create();
  try {
    rows.push(...(await bench(world)));
  } finally {
    await world.close();
  }
}

console.log(`${cpus()[0].model}, ${availableParallelism()} cores, ${process.platform}, Node ${process.version}\n`);
const cells = rows.map(({ measure, median, p99, samples, target }) => [
  measure,
  median,
  p99 ?? "",
  String(samples),
  target,
]);
console.log(table([["Measure", "Median", "p99", "Samples", "Target"], ...cells]));

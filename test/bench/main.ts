import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "@fabro/cli/views/table";
import { World } from "../support/world.ts";
import { benchStartUp } from "./start-up.ts";
import { benchSteering } from "./steering.ts";
import { benchTop, benchTyping } from "./terminal.ts";
import { benchWeb } from "./web.ts";
import { benchWorkflows } from "./workflows.ts";

const BENCHES = {
  steering: benchSteering,
  workflows: benchWorkflows,
  "start-up": benchStartUp,
  top: benchTop,
  typing: benchTyping,
  web: benchWeb,
};
/** The last commit without the terminal views. */
const BASELINE = "14af56c";
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { against: { type: "string", default: BASELINE } },
});

const rows = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHES)) {
  const bench = BENCHES[name];
  if (!bench) throw new Error(`There is no benchmark "${name}". There are: ${Object.keys(BENCHES).join(", ")}.`);
  const world = await World.create();
  try {
    rows.push(...(await bench(world, values)));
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

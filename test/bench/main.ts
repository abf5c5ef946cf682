import { spawnSync } from "node:child_process";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "../../packages/cli/src/views/table.ts";
import { World } from "../support/world.ts";
import { benchContainer } from "./container.ts";
import { FLOOR, PEERS } from "./contenders.ts";
import { benchCrowd, benchLongJournal, benchRelaunch } from "./crowd.ts";
import { benchGrowth } from "./growth.ts";
import { benchLeaks, benchLoad, benchNeighbours } from "./load.ts";
import { benchPhotos } from "./photos.ts";
import { benchRemote } from "./remote.ts";
import { benchAttempts, benchRepository } from "./repository.ts";
import { benchReview } from "./review.ts";
import { benchStartUp, buildOf } from "./start-up.ts";
import { benchSteering } from "./steering.ts";
import { benchTop, benchTyping } from "./terminal.ts";
import { benchUndo } from "./undo.ts";
import { benchWeb } from "./web.ts";
import { benchValidation } from "./workflows.ts";

const BENCHES = {
  steering: benchSteering,
  "start-up": benchStartUp,
  repository: benchRepository,
  attempts: benchAttempts,
  undo: benchUndo,
  container: benchContainer,
  remote: benchRemote,
  relaunch: benchRelaunch,
  load: benchLoad,
  crowd: benchCrowd,
  growth: benchGrowth,
  journal: benchLongJournal,
  neighbours: benchNeighbours,
  photos: benchPhotos,
  leaks: benchLeaks,
  validate: benchValidation,
  top: benchTop,
  typing: benchTyping,
  web: benchWeb,
  review: benchReview,
};
/** The last commit without the terminal views. */
const BASELINE = "14af56c";
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    against: { type: "string", default: BASELINE },
    peers: { type: "boolean" },
    repetitions: { type: "string", default: "10" },
  },
});
const NEED_ROOT = ["container", "remote"];
const names = positionals.length > 0 ? positionals : Object.keys(BENCHES).filter((name) => !NEED_ROOT.includes(name));
for (const name of names)
  if (!BENCHES[name])
    throw new Error(`There is no benchmark "${name}". There are: ${Object.keys(BENCHES).join(", ")}.`);

// The earlier build may need the registry, so it is made before the network is taken away.
if (names.includes("start-up")) buildOf(values.against);

function runAgainIn(script) {
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  process.exit(spawnSync(script, again, { stdio: "inherit" }).status ?? 1);
}
if (values.peers && !process.env.FABRO_BENCH_PI) runAgainIn("scripts/with-peers.sh");
if (names.includes("container") && !process.env.FABRO_TEST_CONTAINERS) runAgainIn("scripts/with-containers.sh");
if (names.includes("remote") && !process.env.FABRO_TEST_NAMESPACE) runAgainIn("scripts/in-namespace.sh");

const rows = [];
for (const name of names) {
  console.error(`Measuring ${name}`);
  const world = await World.create({}, ["anthropic", "openai"]);
  try {
    rows.push(...(await BENCHES[name](world, values)));
  } finally {
    await world.close();
  }
}

console.log(`${cpus()[0].model}, ${availableParallelism()} cores, ${process.platform}, Node ${process.version}\n`);
const others = names.includes("steering") ? [FLOOR, ...(values.peers ? PEERS : [])].map(({ name }) => name) : [];
const cells = rows.map((row) => [
  row.measure,
  row.median,
  row.p99 ?? "",
  String(row.samples),
  ...others.map((_, index) => row.others?.[index] ?? ""),
  row.target,
]);
console.log(table([["Measure", "Median", "p99", "Samples", ...others, "Target"], ...cells]));

import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { BIN, ONE_AGENT, ROOT } from "../support/world.ts";
import { timing } from "./measure.ts";

const TRIALS = 150;

function build(revision, directory) {
  mkdirSync(directory);
  const script = 'git archive "$0" | tar -x -C "$1" && cd "$1" && node scripts/prepare.js';
  execFileSync("bash", ["-o", "pipefail", "-c", script, revision, directory], {
    cwd: ROOT,
    stdio: ["ignore", "ignore", "pipe"],
  });
  return join(directory, "bin", "fabro.js");
}

/** The commands take turns, so that a change in the machine's load falls on all alike. */
export async function benchStartUp(world, { against }) {
  const steer = ["steer", "last", "a correction"];
  const commands = [
    ["`node -e 0`", ["-e", "0"], ""],
    ["`fabro steer`, the whole process", [BIN, ...steer], `no slower than ${against}`],
    [`The same, as of ${against}`, [build(against, join(world.root, "earlier")), ...steer], ""],
  ].map(([measure, args, target]) => ({ measure, args, target, samples: [] }));
  await world.start(ONE_AGENT);
  await world.model.next();
  for (let trial = 0; trial < TRIALS; trial++) {
    for (const { args, samples } of trial % 2 ? commands : commands.toReversed()) {
      const began = performance.now();
      const { code, stderr } = await world.exec(process.execPath, args, { input: "" }).done;
      if (code !== 0) throw new Error(stderr);
      samples.push(performance.now() - began);
    }
  }
  return commands.map(({ measure, samples, target }) => timing(measure, samples, target));
}

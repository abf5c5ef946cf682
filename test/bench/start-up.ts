import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { BIN, ONE_AGENT, ROOT } from "../support/world.ts";
import { timing } from "./measure.ts";

const TRIALS = 100;

/** The program as of another commit, built once, outside the project. */
export function buildOf(revision) {
  const commit = execFileSync("git", ["rev-parse", "--verify", revision], { cwd: ROOT, encoding: "utf8" }).trim();
  const directory = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "fabro-test-builds", commit);
  const script = 'mkdir -p "$1" && git archive "$0" | tar -x -C "$1" && cd "$1" && node scripts/prepare.js';
  if (!existsSync(join(directory, "dist")))
    execFileSync("bash", ["-o", "pipefail", "-c", script, commit, directory], { cwd: ROOT, stdio: "pipe" });
  return join(directory, "bin", "fabro.js");
}

/** The commands take turns, so that a change in the machine's load falls on all alike. */
export async function benchStartUp(world, { against }) {
  const steer = ["steer", "last", "a correction"];
  const commands = [
    ["`node -e 0`", ["-e", "0"], ""],
    ["`fabro steer`, the whole process", [BIN, ...steer], "2.5 times `node -e 0`"],
    [`The same, as of ${against}`, [buildOf(against), ...steer], "no faster than now"],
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

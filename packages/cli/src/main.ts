// The `fabro` command. It parses the command line, and can also become the supervisor or a worker.
// Commands are declared in `program/`, and each is carried out by a file in `commands/`.
import { runProgram } from "./program/program.ts";
import type { Roles } from "./roles.ts";
import { installDirectory } from "./self.ts";

/**
 * A worker mostly waits. A small young generation saves it about 12 MB. Without the optimizing compiler it saves 4 more,
 * and a hundred workers do not each compile the same code; the price is that a long loop takes up to twice as long.
 * V8 caches property lookups only in functions that have run a few times, which an interrupt's code seldom has.
 */
const WORKER_NODE_FLAGS = ["--max-semi-space-size=1", "--no-opt", "--no-lazy-feedback-allocation"];

/** The only file of the CLI that imports the supervisor and the worker. Each is loaded only when it is needed. */
const roles: Roles = {
  async supervisor(home, flags) {
    const { supervisorMain } = await import("@fabro/supervisor");
    return supervisorMain(home, { install: installDirectory(), workerNodeFlags: WORKER_NODE_FLAGS }, flags);
  },
  async worker() {
    const { workerMain } = await import("@fabro/worker");
    return workerMain();
  },
  probeModel: async (...args) => (await import("@fabro/worker")).probeModel(...args),
};

void runProgram(process.argv.slice(2), roles);

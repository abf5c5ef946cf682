import { fileURLToPath } from "node:url";
import { runProgram } from "./program.ts";
import type { Roles } from "./roles.ts";
import { selfCommand } from "./self.ts";

/** A small young generation saves each worker about 12 MB, and costs it nothing measurable. */
const WORKER_NODE_FLAGS = ["--max-semi-space-size=1"];

/** This is the one file of the CLI that knows the supervisor and the worker, and it loads each only to become it. */
const roles: Roles = {
  async supervisor(home, flags) {
    const { supervisorMain } = await import("@fabro/supervisor/main");
    const [node, script] = selfCommand();
    return supervisorMain(
      home,
      {
        workerCommand: [node, ...WORKER_NODE_FLAGS, script, "worker"],
        appDirectory: fileURLToPath(new URL("web", import.meta.url)),
        drawGraph: async (...args) => (await import("./draw-graph.ts")).drawGraph(...args),
      },
      flags,
    );
  },
  async worker() {
    const { workerMain } = await import("@fabro/worker/main");
    return workerMain();
  },
  probeModel: async (...args) => (await import("@fabro/worker/probe")).probeModel(...args),
};

void runProgram(process.argv.slice(2), roles);

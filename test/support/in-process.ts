import { createHome, locateHome } from "@fabro/system";
import { Build } from "../../packages/supervisor/src/build.ts";
import { startSupervisor } from "../../packages/supervisor/src/supervisor.ts";
import { spawnInProcess } from "../../packages/supervisor/src/workers/spawn-worker.ts";
import { runWorker } from "../../packages/worker/src/worker.ts";
import { ROOT } from "./world.ts";

/** A supervisor for the world's home inside this process. By default its workers are here too. */
export async function superviseInProcess(world, { spawnWorker = spawnInProcess(runWorker), ...options } = {}) {
  const home = locateHome(world.env);
  createHome(home);
  const log = (message) => world.model.violations.push(`the supervisor logged: ${message}`);
  const supervisor = await startSupervisor({
    home,
    spawnWorker,
    build: new Build(ROOT, home.buildCopy),
    maxConcurrentRuns: 16,
    parkAfterMs: 30_000,
    log,
    ...options,
  });
  world.cleanups.push(() => supervisor.stop());
  return supervisor;
}

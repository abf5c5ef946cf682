import { createHome, locateHome } from "@fabro/protocol/node/home";
import { Build } from "@fabro/supervisor/build";
import { startSupervisor } from "@fabro/supervisor/supervisor";
import { inProcessLauncher } from "@fabro/supervisor/workers/launcher";
import { runWorker } from "@fabro/worker/worker";
import { ROOT } from "./world.ts";

/** A supervisor for the world's home inside this process. By default its workers are here too. */
export async function superviseInProcess(world, { launcher = inProcessLauncher(runWorker), ...options } = {}) {
  const home = locateHome(world.env);
  createHome(home);
  const log = (message) => world.model.violations.push(`the supervisor logged: ${message}`);
  const supervisor = await startSupervisor({
    home,
    launcher,
    build: new Build(ROOT, home.buildCopy),
    maxConcurrentRuns: 16,
    parkAfterMs: 30_000,
    log,
    ...options,
  });
  world.cleanups.push(() => supervisor.stop());
  return supervisor;
}

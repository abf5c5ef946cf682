import { setTimeout as delay } from "node:timers/promises";
import { groupIsRunning, signalGroup, signalMarked } from "@fabro/protocol/node/processes";
import type { RunState } from "@fabro/protocol/run-state";

/** A process stuck in the kernel ignores even SIGKILL, and must not hold up the run for ever. */
const PATIENCE_MS = 2000;

/** Kills the run's last worker and all that it started, so that nothing writes to the files behind its successor. */
export async function killLeftovers(runId: string, state: RunState | undefined): Promise<void> {
  const stageGroups = [...(state?.stages.values() ?? [])].flatMap(({ processes }) => processes);
  const leaders = [state?.worker, ...(state?.sideProcesses.values() ?? []), ...stageGroups].filter(
    (leader) => leader !== undefined,
  );
  const giveUpAt = performance.now() + PATIENCE_MS;
  do {
    const alive = leaders.filter((leader) => signalGroup(leader, "SIGKILL") && groupIsRunning(leader));
    // Look again after any find: it may have forked between our look and our signal.
    if ((await signalMarked(`${runId}/`, "SIGKILL")) === 0 && alive.length === 0) return;
    await delay(5);
  } while (performance.now() < giveUpAt);
}

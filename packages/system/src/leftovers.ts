import { setTimeout as delay } from "node:timers/promises";
import type { ProcessId, RunState } from "@fabro/protocol";
import { groupIsRunning, signalGroup, signalMarked } from "./processes.ts";

/** A process stuck in the kernel ignores even SIGKILL, and must not hold up the run for ever. */
const TIMEOUT_MS = 2000;

async function killAll(given: readonly (ProcessId | undefined)[], markedRunId?: string): Promise<void> {
  const leaders = given.filter((leader) => leader !== undefined);
  const giveUpAt = performance.now() + TIMEOUT_MS;
  do {
    const alive = leaders.filter((leader) => signalGroup(leader, "SIGKILL") && groupIsRunning(leader));
    // Look again after any find: it may have forked between our look and our signal.
    const marked = markedRunId === undefined ? 0 : await signalMarked(`${markedRunId}/`, "SIGKILL");
    if (marked === 0 && alive.length === 0) return;
    await delay(5);
  } while (performance.now() < giveUpAt);
}

const groupsOf = (state: RunState | undefined): (ProcessId | undefined)[] => [
  ...(state?.sideProcesses.values() ?? []),
  ...[...(state?.stages.values() ?? [])].flatMap(({ processes }) => processes),
];

/**
 * For the supervisor: kills the run's last worker and all that it started, so that nothing writes to the files behind
 * its successor. Behind a launcher only the launcher's command is ours to signal.
 */
export async function killLeftovers(runId: string, state: RunState | undefined): Promise<void> {
  if (!state?.spec.settings.launcher) return killAll([state?.worker, ...groupsOf(state)], runId);
  // It is given the time to take its job out of the queue.
  const giveUpAt = performance.now() + TIMEOUT_MS;
  if (state.worker && signalGroup(state.worker, "SIGTERM"))
    while (groupIsRunning(state.worker) && performance.now() < giveUpAt) await delay(20);
  return killAll([state.worker]);
}

/** For a worker behind a launcher, on a host where the run has been before. */
export function killLeftoversHere(state: RunState): Promise<void> {
  return killAll(groupsOf(state), state.runId);
}

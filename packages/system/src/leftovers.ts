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
    // Repeat after any match: the process may have forked between the scan and the signal.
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
 * For the supervisor: kills the run's last worker and everything it started, so that nothing changes files while the
 * next worker runs. For a remote worker, only the local launcher command can be signalled.
 */
export async function killLeftovers(runId: string, state: RunState | undefined): Promise<void> {
  if (!state?.spec.settings.launcher) return killAll([state?.worker, ...groupsOf(state)], runId);
  // Give the launcher time to remove its job from a queue, such as Slurm's.
  const giveUpAt = performance.now() + TIMEOUT_MS;
  if (state.worker && signalGroup(state.worker, "SIGTERM"))
    while (groupIsRunning(state.worker) && performance.now() < giveUpAt) await delay(20);
  return killAll([state.worker]);
}

/** For a remote worker: kills what an earlier worker of this run left running on this host. */
export function killLeftoversHere(state: RunState): Promise<void> {
  return killAll(groupsOf(state), state.runId);
}

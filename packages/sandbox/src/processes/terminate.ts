import { setTimeout as delay } from "node:timers/promises";
import type { ProcessId } from "@fabro/protocol";
import { groupIsRunning, signalGroup } from "@fabro/system";
import type { Sandbox } from "../sandbox.ts";

export const KILL_GRACE_MS = 250;

/** SIGTERM, then SIGKILL for whatever outlasts the grace. Resolves as soon as the group is empty. */
export async function endGroup(leader: ProcessId, graceMs: number, leaderExited: Promise<unknown>): Promise<void> {
  if (!signalGroup(leader, "SIGTERM")) return;
  const killer = setTimeout(() => signalGroup(leader, "SIGKILL"), graceMs);
  // A process stuck in the kernel ignores even SIGKILL, and must not hang the run.
  const giveUpAt = performance.now() + graceMs + 1000;
  await Promise.race([leaderExited, delay(graceMs, undefined, { ref: false })]);
  for (let pause = 1; groupIsRunning(leader) && performance.now() < giveUpAt; pause = Math.min(pause * 2, 16)) {
    await delay(pause);
  }
  clearTimeout(killer);
  signalGroup(leader, "SIGKILL");
}

/** Like `endGroup`, for processes that left their group. They are found by the prefix of their PROCESS_MARKER. */
export async function endMarked(sandbox: Sandbox, prefixes: readonly string[], since?: number): Promise<void> {
  if ((await sandbox.signalMarked(prefixes, "SIGTERM", since)) === 0) return;
  await delay(KILL_GRACE_MS);
  await sandbox.signalMarked(prefixes, "SIGKILL", since);
}

import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { uptime } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { ProcessId } from "@fabro/protocol";

/** Set for every process of a run to `<run id>/<stage id>/<call>`, so that one which left its group can be found. */
export const PROCESS_MARKER = "FABRO_PROCESS";

/** Synchronous reads of /proc are ten times cheaper, but must yield to the event loop after this many. */
const PIDS_PER_TURN = 32;

const hasProcfs = process.platform === "linux";

interface ProcessStatus {
  zombie: boolean;
  group: number;
  /** The foreground process group of its terminal. */
  foreground: number;
  startTime: string;
}

function statusOf(pid: number): ProcessStatus | undefined {
  if (!hasProcfs) {
    const options = { encoding: "utf8", env: { LC_ALL: "C", TZ: "UTC" } } as const;
    const { stdout } = spawnSync("/bin/ps", ["-o", "stat=,pgid=,tpgid=,lstart=", "-p", String(pid)], options);
    const [state, group, foreground, ...started] = (stdout ?? "").trim().split(/\s+/);
    return group
      ? {
          zombie: state?.startsWith("Z") ?? false,
          group: Number(group),
          foreground: Number(foreground),
          startTime: started.join(" "),
        }
      : undefined;
  }
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    // The command name may hold spaces and parentheses, so count fields from its end. See proc_pid_stat(5).
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return {
      zombie: fields[0] === "Z",
      group: Number(fields[2]),
      foreground: Number(fields[5]),
      startTime: `${bootId()}+${fields[19]}`,
    };
  } catch {
    return undefined;
  }
}

let knownBootId: string | undefined;

/** Linux counts start times from boot, so they repeat after a reboot. */
function bootId(): string {
  knownBootId ??= readFileSync("/proc/sys/kernel/random/boot_id", "latin1").slice(0, 8);
  return knownBootId;
}

function allPids(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

function environmentOf(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/environ`, "utf8");
  } catch {
    return "";
  }
}

export function identify(pid: number): ProcessId | undefined {
  const status = statusOf(pid);
  return status && { pid, start_time: status.startTime };
}

/** A job in the background is stopped if it reads its terminal or changes its modes. */
export function isInBackground(): boolean {
  const status = statusOf(process.pid);
  return status !== undefined && status.foreground > 0 && status.foreground !== status.group;
}

export function isRunning({ pid, start_time }: ProcessId): boolean {
  const status = statusOf(pid);
  return status !== undefined && !status.zombie && status.startTime === start_time;
}

/** Returns whether there was anything to signal. A negative `pid` names a group. */
export function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Signals the group that `leader` started, even if the leader is gone, unless another process has reused its pid. */
export function signalGroup(leader: ProcessId, signal: NodeJS.Signals | 0): boolean {
  if (!sendSignal(-leader.pid, 0)) return false;
  const current = statusOf(leader.pid);
  const isOurs = current
    ? current.startTime === leader.start_time
    : !hasProcfs || leader.start_time.startsWith(bootId());
  return isOurs && sendSignal(-leader.pid, signal);
}

/**
 * Zombies do not count: in a container, nobody may ever reap them. For speed, only pids from the leader's up are
 * checked, which misses a member started after the pids wrapped round. Send SIGKILL before relying on a false.
 */
export function groupIsRunning(leader: ProcessId): boolean {
  if (!signalGroup(leader, 0)) return false;
  if (!hasProcfs) return true;
  return allPids().some((pid) => {
    const status = pid >= leader.pid ? statusOf(pid) : undefined;
    return status?.group === leader.pid && !status.zombie;
  });
}

/** When a process started, on the clock of `Date.now`, to about 10 ms. Linux gives it in hundredths since boot. */
function startedAt(pid: number): number {
  return Date.now() - uptime() * 1000 + Number(statusOf(pid)?.startTime.split("+")[1]) * 10;
}

/**
 * Signals the processes whose marker starts with a prefix, and says how many there were. Finds none outside Linux.
 * Those that started before the time `since` are spared.
 */
export async function signalMarked(
  prefixes: string | readonly string[],
  signal: NodeJS.Signals,
  since?: number,
): Promise<number> {
  if (!hasProcfs) return 0;
  let found = 0;
  for (const [index, pid] of allPids().entries()) {
    if (index % PIDS_PER_TURN === 0) await nextTurn();
    const environment = `\0${environmentOf(pid)}`;
    const isMarked = [prefixes].flat().some((prefix) => environment.includes(`\0${PROCESS_MARKER}=${prefix}`));
    if (isMarked && (since === undefined || startedAt(pid) >= since) && sendSignal(pid, signal)) found++;
  }
  return found;
}

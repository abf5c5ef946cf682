import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";

function attempt(read) {
  try {
    return read();
  } catch {
    return "";
  }
}

/** Zombies are not alive: in a container nobody may reap them. */
export function isAlive(pid) {
  const state =
    process.platform === "linux"
      ? attempt(() => readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").at(-1))
      : attempt(() => execFileSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).trim());
  return state !== "" && !state.startsWith("Z");
}

/** Everything a test starts inherits its scratch HOME. Only Linux shows other processes' environments. */
export function processesWithHome(home) {
  if (process.platform !== "linux") return [];
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .filter((pid) =>
      attempt(() => readFileSync(`/proc/${pid}/environ`, "latin1"))
        .split("\0")
        .includes(`HOME=${home}`),
    )
    .map(Number);
}

export const commandLineOf = (pid) =>
  attempt(() => readFileSync(`/proc/${pid}/cmdline`, "latin1").replaceAll("\0", " "));

/** For facts that no event announces, such as the death of a process that is not our child. */
export async function eventually(holds, what = String(holds)) {
  const giveUpAt = Date.now() + 30_000;
  for (;;) {
    const value = await holds();
    if (value) return value;
    if (Date.now() > giveUpAt) throw new Error(`This never came true: ${what}`);
    await delay(10);
  }
}

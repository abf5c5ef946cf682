import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Client, ConnectionLost } from "@fabro/client";
import { socketTransport } from "@fabro/client/node";
import type { Environment, Health, ProcessId } from "@fabro/protocol";
import { excerpt, FabroError, lastLines, withoutCredentials } from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { createHome, endOfLog, identify, isBuilt, isRunning, PROCESS_MARKER, sendSignal } from "@fabro/system";
import { installDirectory, selfCommand } from "../self.ts";

const START_TIMEOUT_MS = 60_000;
const HUNG_AFTER_MS = 15_000;
const POLL_MS = 10;
/** After losing the race for the home's lock, how long to let the winner start before spawning again. */
const RESPAWN_AFTER_MS = 1000;
/** How long an upgrade may leave the install missing or incomplete. */
const UPGRADE_MS = 5000;

/** Returns undefined if no supervisor is running. Never starts one. */
export async function healthOf(home: Home): Promise<Health | undefined> {
  const signal = AbortSignal.timeout(HUNG_AFTER_MS);
  try {
    return await new Client({ transport: (request) => socketTransport(home.socket)({ ...request, signal }) }).health();
  } catch (error) {
    if (signal.aborted)
      throw new FabroError(
        "supervisor_unreachable",
        "The supervisor does not answer. Replace it with: fabro server restart",
      );
    if (error instanceof ConnectionLost) return undefined;
    throw error;
  }
}

/** Resolves with the supervisor's exit code, which is 0 if another one already holds the home. */
async function spawnSupervisor(home: Home, script: string, args: readonly string[]): Promise<number | null> {
  // Not execa: it would add to the start-up time of every command, and would tie the child's life to ours.
  const [node] = selfCommand();
  // A supervisor started from inside a run is not part of it, and must not be killed with it.
  const { [PROCESS_MARKER]: _marker, FABRO_RUN_ID: _run, ...inherited } = process.env;
  // Each run brings its own keys. Any in the supervisor's environment would be readable by tools through /proc.
  const env = withoutCredentials(inherited as Environment, {});
  const log = openSync(home.log, "a", 0o600);
  const options = { cwd: "/", detached: true, env: { ...env, FABRO_HOME: home.root } };
  const child = spawn(node, [script, "supervisor", ...args], { ...options, stdio: ["ignore", log, log] });
  closeSync(log);
  child.unref();
  return new Promise((resolve) => child.on("exit", resolve).on("error", () => resolve(1)));
}

/** Undefined while an upgrade may be in progress. If the install was moved, uses the last supervisor's copy. */
function supervisorScript(home: Home, waitedMs: number): string | undefined {
  const [, script] = selfCommand();
  if (isBuilt(installDirectory())) return script;
  if (waitedMs < UPGRADE_MS) return undefined;
  if (isBuilt(home.buildCopy)) return join(home.buildCopy, "dist", "main.js");
  const cause = `No supervisor is running, and ${installDirectory()} was moved or deleted.`;
  throw new FabroError("supervisor_unreachable", `${cause} Run this command again.`);
}

function isBeingInstalled(): boolean {
  const changedAt = statSync(join(installDirectory(), "dist"), { throwIfNoEntry: false })?.ctimeMs ?? 0;
  return Math.abs(Date.now() - changedAt) < UPGRADE_MS;
}

/** Resolves once a supervisor answers, whichever process started it. `args` are flags of `server start`. */
export async function ensureSupervisor(home: Home, args: readonly string[] = []): Promise<Health> {
  createHome(home);
  const startedAt = performance.now();
  const giveUpAt = startedAt + START_TIMEOUT_MS;
  let spawnAt = 0;
  let hasFailed = false;
  while (performance.now() < giveUpAt) {
    const health = await healthOf(home);
    if (health) return health;
    if (hasFailed) break;
    const script = performance.now() >= spawnAt && supervisorScript(home, performance.now() - startedAt);
    if (script) {
      spawnAt = Number.POSITIVE_INFINITY;
      const exited = (code: number | null): void => {
        // Retry a supervisor that was killed, but not one that exited with an error.
        hasFailed = code !== 0 && code !== null && !isBeingInstalled();
        spawnAt = performance.now() + (code === null ? 0 : RESPAWN_AFTER_MS);
      };
      void spawnSupervisor(home, script, args).then(exited, () => exited(1));
    }
    await delay(POLL_MS);
  }
  const cause = hasFailed && existsSync(home.log) ? `: ${excerpt(lastLines(endOfLog(home.log), 1), 300)}` : ".";
  throw new FabroError("supervisor_unreachable", `The supervisor did not start${cause}\nIts log is ${home.log}`);
}

function recordedSupervisor(home: Home): ProcessId | undefined {
  try {
    const recorded: ProcessId = JSON.parse(readFileSync(home.pidFile, "utf8"));
    return isRunning(recorded) ? recorded : undefined;
  } catch {
    return undefined;
  }
}

/** Resolves on exit, with whether one was running. `forGood` stops attached commands from starting another. */
export async function stopSupervisor(home: Home, options: { timeoutMs: number; forGood: boolean }): Promise<boolean> {
  // The pid file also finds a supervisor that hangs, or is still reading its journals.
  const supervisor = recordedSupervisor(home) ?? identify((await healthOf(home))?.pid ?? -1);
  for (const path of options.forGood ? [home.flagsFile, home.webEnv] : []) rmSync(path, { force: true });
  if (!supervisor) return false;
  if (options.forGood) writeFileSync(home.stoppedMarker, "");
  sendSignal(supervisor.pid, "SIGTERM");
  const killAt = performance.now() + options.timeoutMs;
  while (isRunning(supervisor)) {
    if (performance.now() > killAt) sendSignal(supervisor.pid, "SIGKILL");
    await delay(POLL_MS);
  }
  return true;
}

import { rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_MAX_CONCURRENT_RUNS, messageOf, VERSION } from "@fabro/protocol";
import type { Home, ServerFlags } from "@fabro/system";
import { createHome, findNode, identify, lockHome, readServerFlags, saveServerFlags } from "@fabro/system";
import { Build } from "./build.ts";
import { startSupervisor } from "./supervisor.ts";
import { spawnByCommand } from "./workers/spawn-worker.ts";

const DEFAULT_PARK_AFTER_MS = 30_000;
const DEFAULT_SPARE_WORKER_MS = 600_000;
const SOCKET_CHECK_MS = 2000;

const numberIn = (text = ""): number | undefined => (/^\d+$/.test(text) ? Number(text) : undefined);

function log(message: string): void {
  process.stderr.write(`${new Date().toISOString()} ${message}\n`);
}

/** On a full disk the supervisor must still come up, to say so and to serve what it has. */
function writeIfPossible(path: string, value: unknown): void {
  try {
    writeFileSync(path, JSON.stringify(value), { mode: 0o600 });
  } catch (error) {
    log(`Cannot write ${path}: ${error}`);
  }
}

/** Resolves with the reason to stop. A supervisor whose socket is gone can never be reached again. */
function untilStopSignal(home: Home): Promise<string> {
  return new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) process.on(signal, () => resolve(signal));
    let ours: number | undefined;
    setInterval(() => {
      const inode = statSync(home.socket, { throwIfNoEntry: false })?.ino;
      ours ??= inode;
      if (inode === undefined || inode !== ours) resolve("its socket is gone");
    }, SOCKET_CHECK_MS);
  });
}

/** The supervisor process. `flags` override the saved ones. Resolves with false if the home already has one. */
export async function supervisorMain(
  home: Home,
  { install, workerNodeFlags }: { install: string; workerNodeFlags: readonly string[] },
  flags?: ServerFlags,
): Promise<boolean> {
  createHome(home);
  if (!(await lockHome(home))) return false;
  process.stderr.on("error", () => {});
  // A write past the file size limit must fail like any other, and not end the process.
  process.on("SIGXFSZ", () => {});
  writeIfPossible(home.pidFile, identify(process.pid));
  const allFlags = { ...readServerFlags(home), ...flags };
  if (flags) saveServerFlags(home, allFlags);
  rmSync(home.stoppedMarker, { force: true });

  const build = new Build(install, home.buildCopy);
  await build
    .makeCopy()
    .catch((error: unknown) => log(`Cannot copy the build to ${home.buildCopy}: ${messageOf(error)}`));
  const workerCommand = (): string[] => [
    findNode() ?? process.execPath,
    ...workerNodeFlags,
    join(build.directory, "bin", "fabro.js"),
    "worker",
  ];
  const supervisor = await startSupervisor({
    home,
    build,
    ownsProcess: true,
    bind: allFlags.bind,
    spawnWorker: (logPath) => spawnByCommand(workerCommand())(logPath),
    maxConcurrentRuns: allFlags.max_concurrent_runs ?? DEFAULT_MAX_CONCURRENT_RUNS,
    parkAfterMs: numberIn(process.env.FABRO_PARK_AFTER_MS) ?? DEFAULT_PARK_AFTER_MS,
    spareWorkerMs: numberIn(process.env.FABRO_STANDBY_MS) ?? DEFAULT_SPARE_WORKER_MS,
    heartbeatMs: Number(process.env.FABRO_HEARTBEAT_MS) || undefined,
    log,
  });
  log(`fabro ${VERSION} is listening on ${home.socket} (pid ${process.pid}).`);
  log(`Stopping: ${await untilStopSignal(home)}.`);
  await supervisor.stop();
  rmSync(home.pidFile, { force: true });
  return true;
}

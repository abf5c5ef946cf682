import { FabroError } from "@fabro/protocol/errors";
import { locateHome, type ServerFlags, saveServerFlags } from "@fabro/protocol/node/home";
import { formatDuration, plural } from "@fabro/protocol/text";
import { ensureSupervisor, healthOf, stopSupervisor } from "../daemon.ts";
import { EXIT, type GlobalOptions, printEither } from "../output.ts";
import type { Roles } from "../roles.ts";

interface ServerOptions extends GlobalOptions {
  maxConcurrentRuns?: number;
  foreground?: boolean;
  timeout: number;
}

type ServerCommand = (options: ServerOptions) => Promise<number>;

function flagsIn({ maxConcurrentRuns }: ServerOptions): ServerFlags | undefined {
  return maxConcurrentRuns === undefined ? undefined : { max_concurrent_runs: maxConcurrentRuns };
}

export function serverCommands(
  roles: Roles,
): Record<"start" | "stop" | "restart" | "status" | "daemon", ServerCommand> {
  const home = locateHome(process.env);
  const alreadyRunning = (): FabroError =>
    new FabroError(
      "supervisor_running",
      "The supervisor is already running. To change its flags, use: fabro server restart",
    );

  const status: ServerCommand = async (options) => {
    const health = await healthOf(home);
    if (!health) {
      printEither(options, { status: "stopped" }, "The supervisor is not running.");
      return EXIT.failure;
    }
    const { pid, version, uptime_seconds, active_runs, max_concurrent_runs, bind } = health;
    const load = `${plural(active_runs, "run")} at work or queued, limit ${max_concurrent_runs}`;
    const text = `The supervisor is running: fabro ${version}, pid ${pid}, up ${formatDuration(uptime_seconds * 1000)}, ${load}, on ${bind}`;
    printEither(options, { ...health, status: "running" }, text);
    return EXIT.ok;
  };

  const launch: ServerCommand = async (options) => {
    if (options.foreground) {
      if (!(await roles.supervisor(home, flagsIn(options)))) throw alreadyRunning();
      return EXIT.ok;
    }
    const limit = options.maxConcurrentRuns;
    await ensureSupervisor(home, limit === undefined ? [] : ["--max-concurrent-runs", String(limit)]);
    return status(options);
  };

  return {
    status,
    async start(options) {
      if (await healthOf(home)) throw alreadyRunning();
      return launch(options);
    },
    async stop(options) {
      const wasRunning = await stopSupervisor(home, { timeoutMs: options.timeout * 1000, forGood: true });
      const text = wasRunning
        ? "The supervisor has stopped. Unfinished runs go on when it next starts."
        : "The supervisor is not running.";
      printEither(options, { status: "stopped" }, text);
      return wasRunning ? EXIT.ok : EXIT.failure;
    },
    async restart(options) {
      // An attached command may be the one to start the successor, so the flags are saved first.
      const flags = flagsIn(options);
      if (flags) saveServerFlags(home, flags);
      await stopSupervisor(home, { timeoutMs: options.timeout * 1000, forGood: false });
      return launch(options);
    },
    async daemon(options) {
      await roles.supervisor(home, flagsIn(options));
      return EXIT.ok;
    },
  };
}

import { codeOf, FabroError, formatDuration, parseAddress, plural } from "@fabro/protocol";
import { locateHome, readServerFlags, type ServerFlags, saveServerFlags } from "@fabro/system";
import { connect, namedServer, refuseNamedServer } from "../connection/connect.ts";
import { ensureSupervisor, healthOf, stopSupervisor } from "../connection/daemon.ts";
import { EXIT, type GlobalOptions, printEither } from "../output.ts";
import type { Roles } from "../roles.ts";

interface ServerOptions extends GlobalOptions {
  maxConcurrentRuns?: number;
  bind?: string;
  foreground?: boolean;
  timeout: number;
}

type ServerCommand = (options: ServerOptions) => Promise<number>;

/** Returns only the flags that were given, so that the others keep their saved values. */
function flagsIn({ maxConcurrentRuns: max_concurrent_runs, bind }: ServerOptions): ServerFlags | undefined {
  if (bind !== undefined) parseAddress(bind);
  return max_concurrent_runs || bind
    ? { ...(max_concurrent_runs && { max_concurrent_runs }), ...(bind && { bind }) }
    : undefined;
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
    const health = await (namedServer() ? connect().health() : healthOf(home));
    if (!health) {
      printEither(options, { status: "stopped" }, "The supervisor is not running.");
      return EXIT.failure;
    }
    const { pid, version, uptime_seconds, active_runs, max_concurrent_runs, bind, web_url } = health;
    const load = `${plural(active_runs, "run")} at work or queued, limit ${max_concurrent_runs}`;
    const text = `The supervisor is running: fabro ${version}, pid ${pid}, up ${formatDuration(uptime_seconds * 1000)}, ${load}, on ${bind}${web_url ? ` and ${web_url}` : ""}`;
    printEither(options, { ...health, status: "running" }, text);
    return EXIT.ok;
  };

  const launch: ServerCommand = async (options) => {
    const flags = flagsIn(options);
    const web = flags?.bind === undefined ? undefined : await import("./web.ts");
    await web?.saveEnvironmentForWeb();
    if (options.foreground) {
      const all = web ? { ...flags, public_url: web.publicUrl() ?? undefined } : flags;
      if (!(await roles.supervisor(home, all))) throw alreadyRunning();
      return EXIT.ok;
    }
    const limit = options.maxConcurrentRuns;
    await ensureSupervisor(home, limit === undefined ? [] : ["--max-concurrent-runs", String(limit)]);
    if (web) web.warnIfExposed((await web.openWeb(connect(), options.bind)).url);
    return status(options);
  };

  return {
    status,
    async start(options) {
      refuseNamedServer("server start");
      if (await healthOf(home)) throw alreadyRunning();
      return launch(options);
    },
    async stop(options) {
      refuseNamedServer("server stop");
      const wasRunning = await stopSupervisor(home, { timeoutMs: options.timeout * 1000, forGood: true });
      const text = wasRunning
        ? "The supervisor has stopped. Unfinished runs go on when it next starts."
        : "The supervisor is not running.";
      printEither(options, { status: "stopped" }, text);
      return wasRunning ? EXIT.ok : EXIT.failure;
    },
    async restart(options) {
      refuseNamedServer("server restart");
      // An attached command may start the new supervisor before this one does, so save the flags first.
      const flags = flagsIn(options);
      // A new address is saved only once it works. Drop the old one now, so that the two cannot conflict.
      const { bind: old, ...saved } = { ...readServerFlags(home), ...flags, bind: readServerFlags(home).bind };
      if (flags) saveServerFlags(home, flags.bind ? saved : { ...saved, bind: old });
      await stopSupervisor(home, { timeoutMs: options.timeout * 1000, forGood: false });
      return launch(options).catch(async (error: unknown) => {
        if (old && codeOf(error) === "cannot_listen") await connect().request("openWeb", [], { body: { bind: old } });
        throw error;
      });
    },
    async daemon(options) {
      await roles.supervisor(home, flagsIn(options));
      return EXIT.ok;
    },
  };
}

import { once, setMaxListeners } from "node:events";
import { chmodSync, existsSync, readdirSync, rmSync } from "node:fs";
import type { Server } from "node:http";
import { userInfo } from "node:os";
import { join } from "node:path";
import type { Home } from "@fabro/protocol/node/home";
import type { Actor } from "@fabro/protocol/shapes";
import { hasWork } from "@fabro/protocol/status";
import { VERSION } from "@fabro/protocol/version";
import { createAdaptorServer } from "@hono/node-server";
import { createApp } from "./http/app.ts";
import type { Services } from "./http/context.ts";
import { Notifier } from "./notifications/notifier.ts";
import type { Run } from "./run.ts";
import { RunStore } from "./run-store.ts";
import { KeepAwake } from "./workers/keep-awake.ts";
import type { Launcher } from "./workers/launcher.ts";
import { RunDriver } from "./workers/run-driver.ts";
import { Slots } from "./workers/slots.ts";

export interface SupervisorOptions {
  home: Home;
  launcher: Launcher;
  maxConcurrentRuns: number;
  parkAfterMs: number;
  drawGraph?: Services["drawGraph"];
  log(message: string): void;
}

export interface Supervisor {
  /** Suspends every run as a crash would. Resolves once no worker is left. */
  stop(): Promise<void>;
}

/** The socket's permissions are its authentication, so whoever calls is the user we run as. */
function socketOwner(): Actor {
  const uid = String(process.getuid?.());
  let login = uid;
  try {
    login = userInfo().username;
  } catch {
    // A container's user often has no name.
  }
  return { kind: "user", identity: { issuer: "os", subject: uid }, login, auth_method: "socket" };
}

/** The caller must hold the home's lock. It listens only once every journal has been read. */
export async function startSupervisor(options: SupervisorOptions): Promise<Supervisor> {
  const { home, maxConcurrentRuns, log } = options;
  const startedAt = new Date();
  const slots = new Slots(maxConcurrentRuns);
  const store = new RunStore(home);
  const drivers = new WeakMap<Run, RunDriver>();
  const keepAwake = new KeepAwake();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  store.on("opened", (run) => {
    // Its listeners on the run keep it alive, and it must hear of the end before the driver deletes the environment.
    new Notifier(run, { outbox: home.outbox, signal: stopping.signal, log });
    drivers.set(run, new RunDriver(run, { ...options, slots, keepAwake }));
  });
  await store.load();
  for (const id of existsSync(home.outbox) ? readdirSync(home.outbox) : []) {
    await store.get(id).catch(() => rmSync(join(home.outbox, id), { force: true }));
  }
  // Each run has asked for its slot by the end of its first turn.
  await Promise.all(store.unfinished().map((run) => run.exclusively(() => {})));
  slots.open();

  const app = createApp({
    store,
    actor: socketOwner(),
    drawGraph: options.drawGraph,
    log,
    health: () => ({
      status: "ok",
      pid: process.pid,
      version: VERSION,
      bind: home.socket,
      started_at: startedAt.toISOString(),
      uptime_seconds: Math.max(0, Math.floor((Date.now() - startedAt.getTime()) / 1000)),
      max_concurrent_runs: maxConcurrentRuns,
      active_runs: store.unfinished().filter(({ state }) => hasWork(state)).length,
    }),
  });
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
  // A socket file outlives a supervisor that was killed.
  rmSync(home.socket, { force: true });
  await once(server.listen(home.socket), "listening");
  chmodSync(home.socket, 0o600);

  return {
    async stop() {
      stopping.abort();
      server.close();
      server.closeAllConnections();
      await store.settled();
      await Promise.all(store.unfinished().map((run) => drivers.get(run)?.suspend()));
    },
  };
}

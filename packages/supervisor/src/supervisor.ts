import { once, setMaxListeners } from "node:events";
import { chmodSync, existsSync, readdirSync, rmSync } from "node:fs";
import type { Server } from "node:http";
import { join } from "node:path";
import { HEARTBEAT_MS, hasWork, isFinished, messageOf, VERSION } from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { idsIn } from "@fabro/system";
import { createAdaptorServer } from "@hono/node-server";
import { Credentials } from "./access/credentials.ts";
import { Web } from "./access/web.ts";
import { Sessions } from "./ask/sessions.ts";
import type { Build } from "./build.ts";
import { createApp } from "./http/app.ts";
import type { Api } from "./http/context.ts";
import { BROWSER_HEADERS } from "./http/pages.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Notifier } from "./notifications/notifier.ts";
import { SlackProcess } from "./notifications/slack-process.ts";
import { cliRunner, ownProcessStarter } from "./own-processes.ts";
import { PullRequests } from "./pull-requests/pull-requests.ts";
import { Reviews } from "./pull-requests/reviews.ts";
import { Sandboxes } from "./remote/sandboxes.ts";
import { Rules } from "./requests/rules.ts";
import { Updates } from "./requests/updates.ts";
import { ChildRuns } from "./runs/child-runs.ts";
import type { Run } from "./runs/run.ts";
import { RunStore } from "./runs/run-store.ts";
import { KeepAwake } from "./workers/keep-awake.ts";
import { RunDriver } from "./workers/run-driver.ts";
import { Slots } from "./workers/slots.ts";
import { SpareWorker } from "./workers/spare-worker.ts";
import type { SpawnWorker } from "./workers/spawn-worker.ts";
import { StreamPacer } from "./workers/stream-pacer.ts";

export interface SupervisorOptions {
  home: Home;
  spawnWorker: SpawnWorker;
  maxConcurrentRuns: number;
  parkAfterMs: number;
  heartbeatMs?: number;
  /** How long a spare worker waits for a run. */
  spareWorkerMs?: number;
  /** Where to listen for TCP, if anywhere. */
  bind?: string;
  /** Where its threads and its web app are loaded from. */
  build: Build;
  /** Lets the server replace the global Request and Response with lighter ones. */
  ownsProcess?: boolean;
  log(message: string): void;
}

export interface Supervisor {
  /** Suspends every run as a crash would. Resolves once no worker is left. */
  stop(): Promise<void>;
}

function serverFor(app: Api, isTcp: boolean, { ownsProcess = false }: SupervisorOptions): Server {
  return createAdaptorServer({
    fetch(request, bindings) {
      if (isTcp) for (const [name, value] of Object.entries(BROWSER_HEADERS)) bindings.outgoing.setHeader(name, value);
      return app.fetch(request, { ...bindings, isTcp });
    },
    overrideGlobalObjects: ownsProcess,
  }) as Server;
}

/** The caller must hold the home's lock. Starts listening only after reading every journal that is not indexed. */
export async function startSupervisor(options: SupervisorOptions): Promise<Supervisor> {
  const { home, build, maxConcurrentRuns, log } = options;
  const startedAt = new Date();
  const slots = new Slots(maxConcurrentRuns);
  const store = new RunStore(home, new Jobs(() => join(build.directory, "dist")));
  const drivers = new WeakMap<Run, RunDriver>();
  const spare = new SpareWorker(options.spawnWorker, join(home.root, "standby.log"), options.spareWorkerMs ?? 0);
  const { launch: spawnWorker } = spare;
  const heartbeatMs = options.heartbeatMs ?? HEARTBEAT_MS;
  const sandboxes = new Sandboxes(home, log);
  const startOwn = ownProcessStarter(home, build);
  const slack = new SlackProcess(home, startOwn, log);
  const childRuns = new ChildRuns(store, log);
  const driving = {
    ...options,
    startOwn,
    jobs: store.jobs,
    sandboxes,
    spawnWorker,
    heartbeatMs,
    slots,
    keepAwake: new KeepAwake(),
    pacer: new StreamPacer(),
  };
  const pullRequests = new PullRequests(home, store, log);
  const credentials = new Credentials(home);
  const web = new Web(home, () => {
    // Create the token file now, so that clients can read it before their first request.
    credentials.token();
    return serverFor(app, true, options);
  });
  const sessions = new Sessions({ home, store, spawnWorker, credentials, web, log: options.log });
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const reviews = new Reviews(home, store, pullRequests, log);
  const updates = new Updates(home, store, stopping.signal);
  store.on("deleted", (id) => sandboxes.release(id, false));
  store.on("opened", (run) => {
    // The run's listeners keep the Notifier alive. It must see the run end before the driver deletes env.json.
    new Notifier(run, { outbox: home.outbox, signal: stopping.signal, log, pageOf: (id) => web.pageOf(id) });
    drivers.set(run, new RunDriver(run, driving));
    const { spec, phase } = run.state;
    if (spec.group && !isFinished(phase)) spare.expect(spec.group.size);
  });

  const app: Api = createApp({
    home,
    runCli: cliRunner(home, build),
    store,
    sessions,
    pullRequests,
    reviews,
    updates,
    rules: new Rules(home),
    credentials,
    web,
    slack,
    appDirectory: join(build.directory, "dist", "web"),
    log,
    health: () => ({
      status: "ok",
      pid: process.pid,
      version: VERSION,
      install: build.status(),
      bind: home.socket,
      web_url: web.url,
      started_at: startedAt.toISOString(),
      uptime_seconds: Math.max(0, Math.floor((Date.now() - startedAt.getTime()) / 1000)),
      max_concurrent_runs: maxConcurrentRuns,
      active_runs: store.unfinished().filter(({ state }) => hasWork(state)).length,
    }),
  });

  await store.load();
  // Runs need only the Unix socket, so a TCP address that is in use does not stop the supervisor.
  if (options.bind !== undefined) await web.listen(options.bind).catch((error: unknown) => log(messageOf(error)));
  for (const id of existsSync(home.outbox) ? readdirSync(home.outbox) : []) {
    await store.get(id).catch(() => rmSync(join(home.outbox, id), { force: true }));
  }
  await pullRequests.catchUp();
  childRuns.catchUp();
  reviews.catchUp();
  updates.catchUp(log);
  // The driver of a run that has ended releases its sandbox, if the last supervisor did not get to that.
  for (const id of idsIn(home.sandboxesDue)) await store.get(id).catch(() => sandboxes.stop(id));
  sandboxes.catchUp((id) => !store.has(id));
  // Wait for each driver's first pass, so that every run has requested its slot before any is granted.
  await Promise.all(store.unfinished().map((run) => run.exclusively(() => {})));
  slots.open();

  const server = serverFor(app, false, options);
  // A socket file outlives a supervisor that was killed.
  rmSync(home.socket, { force: true });
  await once(server.listen(home.socket), "listening");
  chmodSync(home.socket, 0o600);
  slack.connect();

  return {
    async stop() {
      stopping.abort();
      slack.close();
      server.close();
      server.closeAllConnections();
      web.close();
      reviews.close();
      await Promise.all([store.settled(), sessions.close(), pullRequests.close(), childRuns.close()]);
      await Promise.all(store.unfinished().map((run) => drivers.get(run)?.suspend()));
      await Promise.all([spare.dismiss(), sandboxes.stopAll()]);
    },
  };
}

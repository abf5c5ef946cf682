// The calls that fabro makes to Daytona's REST API. Its client is used only for the types.
import { setTimeout as delay } from "node:timers/promises";
import type { CreateSandbox, Sandbox, SnapshotDto, SshAccessDto } from "@daytona/api-client";
import { type DaytonaSettings, type Environment, excerpt } from "@fabro/protocol";
import { createFetch } from "@fabro/system";

const DEFAULT_URL = "https://app.daytona.io/api";
const REQUEST_TIMEOUT_MS = 120_000;
/** Building an image takes longest. */
const MAX_WAIT_MS = 30 * 60_000;
const [FIRST_POLL_MS, MAX_POLL_MS] = [50, 2000];
const SSH_ACCESS_MINUTES = 24 * 60;
/** The worker needs Node, which a project's own Dockerfile seldom has. */
const ADD_NODE = "COPY --from=docker.io/library/node:22-bookworm-slim /usr/local/bin/node /opt/fabro/node";

const SETTLED: readonly Sandbox["state"][] = ["started", "stopped", "archived", "paused", "error", "build_failed"];

/** Daytona answered, and did not do it. */
export class Refused extends Error {}

/** One sandbox, by a name that is known before it is made. Each method is safe to repeat. */
export class DaytonaSandbox {
  readonly name: string;
  readonly #env: Environment;

  constructor(runId: string, env: Environment) {
    this.name = `fabro-${runId.toLowerCase()}`;
    this.#env = env;
  }

  /** Undefined if there is none. Waits while it is being made, started, stopped or deleted. */
  async settled(signal?: AbortSignal): Promise<Sandbox | undefined> {
    const giveUpAt = Date.now() + MAX_WAIT_MS;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(2 * pause, MAX_POLL_MS)) {
      const sandbox = await this.#call<Sandbox>("GET", `/sandbox/${this.name}`);
      if (!sandbox || sandbox.state === "destroyed") return undefined;
      const isAboutToChange =
        sandbox.state === "stopped"
          ? sandbox.desiredState === "started"
          : sandbox.state === "started" && sandbox.desiredState === "stopped";
      if (SETTLED.includes(sandbox.state) && !isAboutToChange) return sandbox;
      if (Date.now() > giveUpAt) throw new Error(`The Daytona sandbox ${this.name} is still ${sandbox.state}.`);
      await delay(pause, undefined, { signal, ref: false });
    }
  }

  /** The body of `create`. It makes nothing. */
  async plan(runId: string, settings: DaytonaSettings): Promise<CreateSandbox> {
    return {
      name: this.name,
      ...(await this.#imageFor(settings)),
      target: this.#env.DAYTONA_TARGET || undefined,
      labels: { ...settings.labels, "sh.fabro.run": runId },
      autoStopInterval: settings.auto_stop_minutes,
      // A parked run finds what its stages installed.
      autoDeleteInterval: -1,
      networkAllowList: settings.allow_list?.join(","),
      volumes: settings.volumes?.map(({ id, mount_path, subpath }) => ({
        volumeId: id,
        mountPath: mount_path,
        subpath,
      })),
    };
  }

  async create(plan: CreateSandbox): Promise<void> {
    if (!(await this.#call("POST", "/sandbox", plan)))
      throw new Refused(`Daytona's API was not found at ${this.#url}.`);
  }

  /** A sandbox that has failed is deleted, so that the next try makes a new one. */
  async start(signal: AbortSignal): Promise<void> {
    let sandbox = await this.settled(signal);
    if (sandbox && ["stopped", "archived", "paused"].includes(sandbox.state ?? "")) {
      await this.#call("POST", `/sandbox/${this.name}/start`);
      sandbox = await this.settled(signal);
    }
    if (sandbox?.state === "started") return;
    if (sandbox?.state === "error" || sandbox?.state === "build_failed") await this.delete().catch(() => {});
    throw new Error(
      `The Daytona sandbox did not start: ${excerpt(sandbox?.errorReason ?? sandbox?.state ?? "it is gone", 200)}`,
    );
  }

  /** The text of an ssh config file for the host `this.name`. The token is the user name, and must stay out of `argv`. */
  async sshConfig(): Promise<string> {
    const path = `/sandbox/${this.name}/ssh-access?expiresInMinutes=${SSH_ACCESS_MINUTES}`;
    const { token = "", sshCommand = "" } = (await this.#call<SshAccessDto>("POST", path)) ?? {};
    const host = /@(\w[\w.-]*)/.exec(sshCommand)?.[1];
    if (!host || !/^[\w.-]+$/.test(token)) throw new Error("Daytona gave no ssh access that fabro can read.");
    return `HostName ${host}\nPort ${/ -p ?(\d+)/.exec(sshCommand)?.[1] ?? 22}\nUser ${token}\nStrictHostKeyChecking accept-new\nLogLevel ERROR\n`;
  }

  /** Resolves once it costs no more than its disk. */
  async stop(): Promise<void> {
    if ((await this.settled())?.state !== "started") return;
    await this.#call("POST", `/sandbox/${this.name}/stop`);
    if ((await this.settled())?.state === "started") throw new Error("Daytona did not stop it.");
  }

  /** Daytona may refuse to delete a sandbox that is changing its state. One that it will not delete is stopped. */
  async delete(): Promise<void> {
    if (!(await this.settled())) return;
    await this.#call("DELETE", `/sandbox/${this.name}`).catch(async (error: unknown) => {
      await this.stop().catch(() => {});
      throw error;
    });
    if (await this.settled()) throw new Error("Daytona has not deleted it yet.");
  }

  /** Daytona takes resources only with a Dockerfile. A snapshot has its own. */
  async #imageFor({
    snapshot: name,
    dockerfile,
    cpu,
    memory_gb,
    disk_gb,
  }: DaytonaSettings): Promise<Partial<CreateSandbox>> {
    const snapshot = name && (await this.#call<SnapshotDto>("GET", `/snapshots/${encodeURIComponent(name)}`));
    if (snapshot) {
      const pairs = [
        [cpu, snapshot.cpu],
        [memory_gb, snapshot.mem],
        [disk_gb, snapshot.disk],
      ];
      if (pairs.every(([asked, has]) => asked === undefined || asked === has)) return { snapshot: name };
      const has = `${snapshot.cpu} CPUs, ${snapshot.mem} GB of memory and ${snapshot.disk} GB of disk`;
      if (!dockerfile)
        throw new Refused(`The Daytona snapshot "${name}" has ${has}, which is not what the settings ask for.`);
    }
    if (dockerfile)
      return {
        buildInfo: { dockerfileContent: `${dockerfile}\n${ADD_NODE}\n` },
        cpu,
        memory: memory_gb,
        disk: disk_gb,
      };
    if (name)
      throw new Refused(`Daytona has no snapshot "${name}", and the settings have no Dockerfile to build it from.`);
    return {};
  }

  get #url(): string {
    return (this.#env.DAYTONA_API_URL || DEFAULT_URL).replace(/\/$/, "");
  }

  /** Undefined for 404. */
  async #call<Reply = object>(method: string, path: string, body?: object): Promise<Reply | undefined> {
    const response = await createFetch(this.#env)(this.#url + path, {
      method,
      headers: {
        authorization: `Bearer ${this.#env.DAYTONA_API_KEY}`,
        ...(body && { "content-type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    const text = await response.text();
    if (response.status === 404) return undefined;
    if (response.ok) return JSON.parse(text || "{}");
    const said = /"message":"((?:[^"\\]|\\.)*)"/.exec(text)?.[1] ?? text;
    const message = `Daytona answered ${response.status}: ${excerpt(said, 200)}${response.status === 401 ? ". Check DAYTONA_API_KEY." : ""}`;
    throw response.status < 500 ? new Refused(message) : new Error(message);
  }
}

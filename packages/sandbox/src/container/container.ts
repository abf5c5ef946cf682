import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { type ContainerSettings, messageOf, shellQuote } from "@fabro/protocol";
import { homesIn, isInside } from "@fabro/system";
import { isShown, type Mount, pathOutside, type SandboxPlan } from "../mounts.ts";
import type { HeldShell, Sandbox, ShellPlace } from "../sandbox.ts";
import { CONTAINER_HOME, createContainer, HELPERS, helpersOf, mountsOf } from "./create.ts";
import { Engine, type LongCall, sandboxError } from "./engine.ts";
import { fetchImage, imageOf } from "./image.ts";
import { branchImageOf, ContainerInventory, containerNameOf, stopContainer } from "./inventory.ts";
import { type Limits, READ_LIMITS, unenforced, withDefaults } from "./limits.ts";
import { nodeRuntime } from "./node-runtime.ts";
import { RunningContainer } from "./running-container.ts";

export interface ContainerOptions extends Pick<LongCall, "onProgress"> {
  onWarning(message: string): void;
  /** For an isolated branch: the run's container, whose installed programs it starts with. */
  parent?: Container;
  name?: string;
}

/** A container around one workspace. It starts when it is first used, and stops when this process ends. */
export class Container implements Sandbox {
  readonly isIsolated = true;
  readonly hasNetwork: boolean;
  readonly sharesLoopback: boolean;
  readonly engine: Engine;
  readonly name: string;
  readonly #plan: SandboxPlan;
  readonly #settings: ContainerSettings;
  readonly #options: ContainerOptions;
  readonly #mounts: Mount[];
  readonly #inventory: ContainerInventory;
  /** Ends a pull, a build or a copy. */
  #starting = new AbortController();
  #running: Promise<RunningContainer> | undefined;

  constructor(plan: SandboxPlan, settings: ContainerSettings, options: ContainerOptions) {
    this.hasNetwork = plan.bounds.network;
    this.sharesLoopback = settings.network_mode === "host";
    this.engine = new Engine(settings.engine, plan.env);
    this.name = options.name ?? containerNameOf(plan);
    this.#inventory = new ContainerInventory(this.engine, plan.fabroHome);
    this.#plan = plan;
    this.#settings = settings;
    this.#options = options;
    this.#mounts = mountsOf(plan);
  }

  /** Also starts it again if it has stopped. */
  start(): Promise<RunningContainer> {
    if (this.#running) return this.#running;
    this.#starting = new AbortController();
    const starting = this.#start();
    const forget = (): void => {
      if (this.#running === starting) this.#running = undefined;
    };
    void starting.then(({ stopped }) => stopped).then(forget, forget);
    this.#running = starting;
    return starting;
  }

  async stop(): Promise<void> {
    this.#starting.abort();
    await (await this.#running?.catch(() => undefined))?.stop();
  }

  async remove(): Promise<void> {
    await this.stop();
    if (await this.isListed("all")) await this.#inventory.remove(this.name);
  }

  async isListed(which: "all" | "running"): Promise<boolean> {
    return (await this.#inventory.names(which)).includes(this.name);
  }

  async startShell(place: ShellPlace, stdin: "ignore" | "pipe"): Promise<HeldShell> {
    return (await this.start()).startShell(place, stdin);
  }

  /** Runs one of fabro's own scripts inside. Each of `programs` is given to it in a variable of that name. */
  async startNode(script: string, programs: Record<string, string>): Promise<HeldShell> {
    const [shell, node] = await Promise.all([this.startShell({ cwd: "/", env: {} }, "pipe"), nodeRuntime()]);
    // A copy, since a mount could not follow an upgrade of fabro. Each container has its own, which may be in use.
    const inside = (path: string): string => {
      const name = `${this.name}-${basename(path)}`;
      rmSync(join(helpersOf(this.#plan), name), { force: true });
      copyFileSync(path, join(helpersOf(this.#plan), name));
      return join(HELPERS, name);
    };
    const variables = Object.entries(programs).map(([name, path]) => `${name}=${inside(path)}`);
    shell.release(`exec env -i ${[...variables, ...node.argv, inside(script)].map(shellQuote).join(" ")}`);
    return shell;
  }

  async signalMarked(prefixes: readonly string[], signal: NodeJS.Signals, since?: number): Promise<number> {
    return (await this.#running?.catch(() => undefined))?.signalMarked(prefixes, signal, since) ?? 0;
  }

  /** A path in the user's home stands for the same one in the container's. */
  pathOutside(path: string): string | undefined {
    const { home } = homesIn(this.#plan.env);
    const moved = isInside(path, home) ? CONTAINER_HOME + path.slice(home.length) : path;
    return pathOutside(this.#mounts, path) ?? pathOutside(this.#mounts, moved);
  }

  readonly shows = (realPath: string): boolean => isShown(this.#mounts, realPath);

  async #start(): Promise<RunningContainer> {
    mkdirSync(helpersOf(this.#plan), { recursive: true, mode: 0o700 });
    writeFileSync(join(helpersOf(this.#plan), "here"), "");
    const isNew = !(await this.isListed("all"));
    // Only a container that starts now ends with this process. `fabro shell` may have started it.
    if (!isNew && (await this.isListed("running"))) await stopContainer(this.engine, this.name);
    const running = isNew ? await this.#create() : await RunningContainer.start(this.engine, this.name);
    const actual = await running.query(READ_LIMITS);
    const cannotLimit = (names: string[]): string =>
      `${this.engine.name} cannot limit a container's ${names.join(" or ")} here`;
    const [asked, all] = [this.#settings, withDefaults(this.#settings)].map((limits) => unenforced(limits, actual));
    if (asked?.length) {
      await running.stop();
      throw sandboxError(`${cannotLimit(asked)}. To go without it, take it out of the settings and start a new run.`);
    }
    if (isNew && all?.length) this.#options.onWarning(`${cannotLimit(all)}, so fabro's default limit does not apply.`);
    return running;
  }

  async #create(): Promise<RunningContainer> {
    const image = await this.#image();
    const startWith = async (limits: Limits): Promise<RunningContainer> => {
      try {
        this.#starting.signal.throwIfAborted();
        await createContainer(this.engine, this.#plan, this.#settings, { name: this.name, image, limits });
        return await RunningContainer.start(this.engine, this.name);
      } catch (error) {
        await this.engine.call(["rm", "--force", "--volumes", this.name], "").catch(() => {});
        throw error;
      }
    };
    // Some engines refuse a limit that they cannot enforce, most often that of CPU. The defaults were not asked for.
    const all = withDefaults(this.#settings);
    return startWith(all)
      .catch(() => startWith({ ...all, cpus: this.#settings.cpus }))
      .catch(() => startWith(this.#settings))
      .catch(async (error: unknown) => {
        await this.#inventory.remove(this.name).catch(() => {});
        throw error;
      });
  }

  async #image(): Promise<string> {
    const { parent, onWarning, onProgress } = this.#options;
    const { signal } = this.#starting;
    const image = branchImageOf(this.name);
    try {
      if (parent && (await parent.isListed("all"))) {
        const args = ["commit", "--pause=false", parent.name, image];
        await this.engine.call(args, "Cannot copy the run's container", { signal, onProgress() {} });
        return image;
      }
    } catch (error) {
      signal.throwIfAborted();
      onWarning(`This branch lacks what earlier stages installed outside the workspace. ${messageOf(error)}`);
    }
    await fetchImage(this.engine, this.#settings, { signal, onProgress });
    return imageOf(this.#settings);
  }
}

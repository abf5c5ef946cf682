// How a home's containers are named, found and removed.
import { basename, dirname } from "node:path";
import type { Environment, RunSpec } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import type { SandboxPlan } from "../mounts.ts";
import { Engine } from "./engine.ts";
import { shortHash } from "./image.ts";

/** Hashed, since podman cannot filter by a value with a comma. */
export const homeLabel = (fabroHome: string): string => `fabro.home=${shortHash(realPathOf(fabroHome))}`;

/** Has the id of the run that made the workspace, so that a continuation finds a container that was preserved. */
export function containerNameOf({ ownFiles, workspace }: Pick<SandboxPlan, "ownFiles" | "workspace">): string {
  return `fabro-${basename(dirname(ownFiles)).toLowerCase()}-${shortHash(workspace)}`;
}

/** The id of the run that made that container's workspace. */
export const ownerOfContainer = (name: string): string => name.split("-")[1]?.toUpperCase() ?? "";

/** The copy of the run's container from which the isolated branch with that container starts. */
export const branchImageOf = (name: string): string => `localhost/${name}`;

export async function stopContainer(engine: Engine, name: string): Promise<void> {
  // This fails if it has just stopped.
  await engine.call(["kill", name], "").catch(() => {});
  await engine.call(["wait", name], `The container ${name} does not stop`);
}

/** The containers of one home, or with `owner` those of one workspace. */
export class ContainerInventory {
  readonly #engine: Engine;
  readonly #fabroHome: string;
  readonly #owner: string | undefined;

  constructor(engine: Engine, fabroHome: string, owner?: string) {
    this.#engine = engine;
    this.#fabroHome = fabroHome;
    this.#owner = owner;
  }

  /** Undefined if the run uses no containers. */
  static ofRun(
    { settings, workspace }: RunSpec,
    runDirectory: string,
    env: Environment,
  ): ContainerInventory | undefined {
    const { container } = settings.sandbox ?? {};
    if (!container || settings.dry_run) return undefined;
    const owner = basename(workspace ? dirname(workspace.directory) : runDirectory);
    return new ContainerInventory(new Engine(container.engine, env), dirname(dirname(runDirectory)), owner);
  }

  async names(which: "all" | "running"): Promise<string[]> {
    const flags = [...(which === "all" ? ["--all"] : []), "--filter", `label=${homeLabel(this.#fabroHome)}`];
    const failure = `Cannot list ${this.#engine.name}'s containers`;
    const listing = await this.#engine.call(["ps", ...flags, "--format", "{{.Names}}"], failure);
    const names: string[] = listing.match(/^fabro-\w{26}-\w+$/gm) ?? [];
    return names.filter((name) => this.#owner === undefined || ownerOfContainer(name) === this.#owner);
  }

  async stopAll(): Promise<void> {
    for (const name of await this.names("running")) await stopContainer(this.#engine, name);
  }

  async remove(name: string): Promise<void> {
    const engine = this.#engine;
    // podman would give a running container ten seconds to stop.
    const atOnce = engine.name === "podman" ? ["--time=0"] : [];
    await engine
      .call(["rm", "--force", "--volumes", ...atOnce, name], `Cannot remove the container ${name}`)
      // Only a branch has an image of its own.
      .finally(() => engine.call(["rmi", branchImageOf(name)], "").catch(() => {}));
  }

  async removeAll(): Promise<void> {
    for (const name of await this.names("all")) await this.remove(name);
  }
}

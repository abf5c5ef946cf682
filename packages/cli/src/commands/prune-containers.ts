import { basename, dirname } from "node:path";
import { type Environment, isFinished, messageOf, type RunSummary } from "@fabro/protocol";
import { ContainerInventory, Engine, ownerOfContainer } from "@fabro/sandbox";
import { type Home, namesIn } from "@fabro/system";
import { isContainerEngine } from "@fabro/workflow";
import { printProgress } from "../output.ts";

export interface FoundContainer {
  name: string;
  remove(): Promise<void>;
}

const warn = (error: unknown): never[] => {
  printProgress(`warning: ${messageOf(error)}`, "yellow");
  return [];
};

/** The stopped ones, since a container runs only while a worker or a shell uses it. Asks only engines that this home has used. */
export async function findContainers(home: Home): Promise<FoundContainer[]> {
  // `docker` may be a client of podman, which then lists each twice.
  const found = new Map<string, FoundContainer>();
  for (const engine of namesIn(home.engines).filter(isContainerEngine)) {
    const inventory = new ContainerInventory(new Engine(engine, process.env as Environment), home.root);
    const [all = [], running = []] = await Promise.all([inventory.names("all"), inventory.names("running")]).catch(
      warn,
    );
    for (const name of all.filter((each) => !running.includes(each)))
      found.set(name, { name, remove: async () => void (await inventory.remove(name).catch(warn)) });
  }
  return [...found.values()];
}

/** Those that none of `runs` uses or has preserved. */
export function orphansAmong(containers: readonly FoundContainer[], runs: readonly RunSummary[]): FoundContainer[] {
  const owners = runs
    .filter(({ status, keeps_container }) => keeps_container || !isFinished(status))
    .map(({ run_id, workspace }) => (workspace ? basename(dirname(workspace.directory)) : run_id));
  return containers.filter(({ name }) => !owners.includes(ownerOfContainer(name)));
}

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

/** Asks only the engines that this home has used. */
export async function findContainers(home: Home): Promise<FoundContainer[]> {
  const found: FoundContainer[] = [];
  for (const engine of namesIn(home.engines).filter(isContainerEngine)) {
    const inventory = new ContainerInventory(new Engine(engine, process.env as Environment), home.root);
    for (const name of await inventory.names("all").catch(warn))
      found.push({ name, remove: async () => void (await inventory.remove(name).catch(warn)) });
  }
  return found;
}

/** Those that none of `runs` uses or has preserved. */
export function orphansAmong(containers: readonly FoundContainer[], runs: readonly RunSummary[]): FoundContainer[] {
  const owners = runs
    .filter(({ status, keeps_container }) => keeps_container || !isFinished(status))
    .map(({ run_id, workspace }) => (workspace ? basename(dirname(workspace.directory)) : run_id));
  return containers.filter(({ name }) => !owners.includes(ownerOfContainer(name)));
}

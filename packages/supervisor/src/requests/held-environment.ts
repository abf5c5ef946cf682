import { type Environment, FabroError, isFinished, type RunSummary } from "@fabro/protocol";
import type { Web } from "../access/web.ts";
import type { RunStore } from "../runs/run-store.ts";
import { ownEnvironment } from "../storage/run-files.ts";

export const checkoutOf = (run: RunSummary): string => run.repository_root ?? run.source_directory;

export function noEnvironment(directory: string): FabroError {
  return new FabroError("no_environment", `fabro has no keys for ${directory}. Run fabro web there.`);
}

/**
 * An environment for carrying on an ended run, for a client that has none to send: the one that `fabro web` keeps for
 * its repository, or that of an unfinished run there. Another repository's may hold other keys.
 */
export function heldEnvironment(store: RunStore, web: Web, run: RunSummary): Environment | undefined {
  const ofWeb = web.environmentFor(checkoutOf(run));
  if (ofWeb) return ofWeb;
  for (const other of store.summaries()) {
    const isUsable = !isFinished(other.status) && checkoutOf(other) === checkoutOf(run);
    const env = isUsable ? ownEnvironment(store.filesOf(other.run_id)) : undefined;
    if (env) return env;
  }
  return undefined;
}

export function requireEnvironment(store: RunStore, web: Web, run: RunSummary): Environment {
  const env = heldEnvironment(store, web, run);
  if (env) return env;
  throw noEnvironment(checkoutOf(run));
}

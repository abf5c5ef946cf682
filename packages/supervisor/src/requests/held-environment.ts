import { type Environment, isFinished, type RunSummary } from "@fabro/protocol";
import { isInside, realPathOf } from "@fabro/system";
import type { Web } from "../access/web.ts";
import type { RunStore } from "../runs/run-store.ts";
import { ownEnvironment } from "../storage/run-files.ts";

/**
 * An environment for carrying on an ended run, for a client that has none to send: that of an unfinished run of the same
 * repository, or that of `fabro web` if it was opened there. Another repository's may hold other keys.
 */
export function heldEnvironment(store: RunStore, web: Web, run: RunSummary): Environment | undefined {
  const root = run.repository_root ?? run.source_directory;
  const others = store
    .summaries()
    .filter((other) => !isFinished(other.status) && (other.repository_root ?? other.source_directory) === root);
  for (const { run_id } of others) {
    const env = ownEnvironment(store.filesOf(run_id));
    if (env) return env;
  }
  const ofWeb = web.environment();
  return ofWeb?.PWD && isInside(realPathOf(ofWeb.PWD), realPathOf(root)) ? ofWeb : undefined;
}

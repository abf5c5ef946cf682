import { usageOfLost } from "@fabro/agent";
import { Models } from "@fabro/models/client";
import { HOOK_SESSION } from "@fabro/protocol";
import type { RunContext } from "../run-context.ts";

/** Bills the requests that were under way when the last worker ended. */
export async function billLostRequests({ state, graph, spec, env, reporter }: RunContext): Promise<void> {
  for (const started of [...state.openRequests.values()]) {
    const { parent_session_id, node_id = "" } = started;
    const speed =
      parent_session_id === HOOK_SESSION ? undefined : (graph.find(node_id)?.attrs.speed ?? spec.settings.speed);
    reporter.emit(await usageOfLost(new Models(env, spec.source_directory, speed), started));
  }
}

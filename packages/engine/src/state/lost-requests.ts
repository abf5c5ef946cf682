import { billFor } from "@fabro/agent";
import { Models } from "@fabro/models/client";
import { HOOK_SESSION, stageScopeOf } from "@fabro/protocol";
import type { RunContext } from "../run-context.ts";

/** Bills the requests that were under way when the last worker ended. */
export async function billLostRequests({ state, graph, spec, env, reporter }: RunContext): Promise<void> {
  for (const started of [...state.openRequests.values()]) {
    const { session_id, parent_session_id, node_id = "" } = started;
    const { provider, model, estimated_input, visit } = started.properties;
    const speed =
      parent_session_id === HOOK_SESSION ? undefined : (graph.find(node_id)?.attrs.speed ?? spec.settings.speed);
    const bill = await billFor(new Models(env, spec.source_directory, speed), { provider, model }, estimated_input);
    const scope = { ...stageScopeOf(started), session_id, parent_session_id };
    reporter.emit({ ...scope, event: "agent.usage", properties: { ...bill, visit } });
  }
}

import type { CommandResult, StageResult } from "@fabro/protocol/events";
import type { RunSpec } from "@fabro/protocol/spec";
import { firstBytes } from "@fabro/protocol/text";

/** The flat keys that conditions read. Those that follow from an event are derived here, not journaled again. */
export type Context = Map<string, unknown>;

export function initialContext(runId: string, spec: RunSpec): Context {
  const attributes = Object.entries({ ...spec.graph.attrs, goal: spec.goal });
  return new Map<string, unknown>([
    ...attributes.map(([name, value]) => [`graph.${name}`, String(value)] as const),
    ["internal.run_id", runId],
    ["internal.work_dir", spec.source_directory],
  ]);
}

export function enterStage(context: Context, { nodeId, visit }: { nodeId: string; visit: number }): void {
  context.set("current_node", nodeId);
  context.set("internal.node_visit_count", visit);
}

export function leaveStage(
  context: Context,
  { nodeId, result, command }: { nodeId: string; result: StageResult; command?: CommandResult },
): void {
  if (result.response !== undefined) {
    context.set("last_stage", nodeId);
    context.set("last_response", firstBytes(result.response, 200));
    context.set(`response.${nodeId}`, result.response);
  }
  if (command) {
    context.set("command.output", command.output);
    context.set("command.stderr", command.stderr);
  }
  for (const [key, value] of Object.entries(result.context_updates ?? {})) context.set(key, value);
  context.set("outcome", result.status);
  context.set("failure_class", result.failure?.failure_class ?? "");
  if (result.preferred_label !== undefined) context.set("preferred_label", result.preferred_label);
}

const BOOKKEEPING =
  /^(?:(?:internal|graph|thread|response|command)\.|current[._]|(?:outcome|preferred_label|last_stage|last_response)$)/;

/** The keys worth showing to a model. */
export function isPublicKey(key: string): boolean {
  return !BOOKKEEPING.test(key);
}

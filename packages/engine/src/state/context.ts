import { firstBytes, type Graph, type RunSpec, type StageResult, workingDirectoryOf } from "@fabro/protocol";

/** The flat keys that conditions read. Keys that follow from an event are derived here, not journaled again. */
export type Context = Map<string, unknown>;
type Keys = [key: string, value: unknown][];

/** The fields of StageProgress that the context is built from. */
interface Stage {
  nodeId: string;
  attempt: number;
  command?: { output: string; stderr: string };
  child?: { updates: Context };
  fanOut?: { branches: { lane: { updates: Context } }[] };
}

export function graphKeys(graph: Graph, goal: string): Keys {
  return Object.entries({ ...graph.written, goal }).map(([name, value]) => [`graph.${name}`, value]);
}

export function initialContext(runId: string, spec: RunSpec): Context {
  return new Map([
    ...graphKeys(spec.graph, spec.goal),
    ["internal.run_id", runId],
    ["internal.work_dir", workingDirectoryOf(spec)],
  ]);
}

export function survivesRestart(key: string): boolean {
  return key.startsWith("graph.") || key === "internal.run_id" || key === "internal.work_dir";
}

/** The context keys that a finished stage sets. */
export function keysAfter(
  { prefix }: { prefix: string },
  { nodeId, attempt, command }: Stage,
  result: StageResult,
): Keys {
  const name = nodeId.slice(prefix.length);
  const { response, failure, preferred_label } = result;
  const keys: Keys = [];
  if (response !== undefined)
    keys.push(["last_stage", name], ["last_response", firstBytes(response, 200)], [`response.${name}`, response]);
  if (command)
    keys.push(["command.output", command.output], ["tool.output", command.output], ["command.stderr", command.stderr]);
  keys.push(...Object.entries(result.context_updates ?? {}));
  keys.push(["outcome", result.custom_outcome ?? result.status], [`internal.retry_count.${name}`, attempt - 1]);
  keys.push(["failure_class", failure?.failure_class ?? ""], ["failure_signature", failure?.failure_signature ?? ""]);
  if (preferred_label !== undefined) keys.push(["preferred_label", preferred_label]);
  return keys;
}

const PRIVATE = /^(?:(?:internal|graph|thread)\.|current[._])/;
const withoutPrivateKeys = (updates: Context): Keys => [...updates].filter(([key]) => !PRIVATE.test(key));

/** The context keys that a child workflow or a fan-out's branches return to the parent lane. */
export function keysFromInside(
  { child, fanOut }: Stage,
  joined: readonly { id: string; index: number; status: string; head_sha?: string; item_label?: string }[] = [],
): Keys {
  if (child) return withoutPrivateKeys(child.updates);
  if (!fanOut) return [];
  const results = joined.map(({ id, index, status, head_sha, item_label }) => {
    const context_updates = Object.fromEntries(
      withoutPrivateKeys(fanOut.branches[index]?.lane.updates ?? new Map()).filter(([key]) => key !== "tool.output"),
    );
    return { id, index, status, head_sha, item_label, context_updates };
  });
  return [
    ["parallel.results", results],
    ["parallel.branch_count", results.length],
  ];
}

const BOOKKEEPING =
  /^(?:(?:response|command|tool)\.|(?:outcome|preferred_label|last_stage|last_response|failure_signature|parallel\.results)$)/;

/** The keys worth showing to a model. */
export function isPublicKey(key: string): boolean {
  return !PRIVATE.test(key) && !BOOKKEEPING.test(key);
}

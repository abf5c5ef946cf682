// The workflow behind `fabro exec`.
import { fence, type Graph } from "@fabro/protocol";
import { quote } from "./dot/quote.ts";

/** A command that must pass when the agent is done, and how often a failure goes back to the agent. */
export interface TaskCheck {
  command: string;
  maxFixes: number;
}

const AGENT = "fidelity=full, on_failure=exit";
const FIX = "That command checks your work, and it failed. Find the cause and fix it. Do not weaken or skip a test.";

export function taskGraph(check: TaskCheck | undefined): string {
  if (!check) return `digraph Exec { agent [prompt="$goal", ${AGENT}]; start -> agent -> exit }\n`;
  return `digraph Exec {
  loop_restart_signature_limit = 0
  agent [prompt="$goal", ${AGENT}]
  verify [script=${quote(check.command)}, timeout="1h", on_failure=exit]
  fix [prompt=${quote(FIX)}, ${AGENT}]
  start -> agent -> verify -> exit
  verify -> fix [condition="outcome=failed && context.internal.node_visit_count <= ${check.maxFixes}"]
  fix -> verify
}
`;
}

export function withCommand(graph: Graph, script: string): Graph {
  const system_prompt = `When you are done, this command is run to check your work:\n${fence(script)}`;
  return {
    ...graph,
    attrs: { ...graph.attrs, system_prompt },
    nodes: graph.nodes.map((node) => (node.id === "verify" ? { ...node, attrs: { ...node.attrs, script } } : node)),
  };
}

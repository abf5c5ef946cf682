import { fileURLToPath } from "node:url";
import type { Graph } from "@fabro/protocol";
import { inThread } from "@fabro/system";

/** Longer than the supervisor's, since only the person who asked is waiting. */
const LIMIT_MS = 600_000;

export function drawGraph(graph: Graph, direction?: "lr" | "tb"): Promise<string> {
  const script = fileURLToPath(new URL("graph-thread.mjs", import.meta.url));
  return inThread(script, { graph, direction }, { what: "Drawing the graph", limitMs: LIMIT_MS });
}

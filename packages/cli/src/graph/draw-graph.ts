import { fileURLToPath } from "node:url";
import type { Graph } from "@fabro/protocol";
import { inThread } from "@fabro/system";

/** Longer than the supervisor's limit, since only the person who asked is waiting. */
const MAX_DRAW_MS = 600_000;

export function drawGraph(graph: Graph, direction?: "lr" | "tb"): Promise<string> {
  const script = fileURLToPath(new URL("graph-thread.mjs", import.meta.url));
  return inThread(script, { graph, direction }, { what: "Drawing the graph", limitMs: MAX_DRAW_MS });
}

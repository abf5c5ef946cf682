import type { Graph } from "@fabro/protocol/spec";
import { pictureOf } from "@fabro/workflow/dot/picture";
import { instance } from "@viz-js/viz";

export async function drawGraph(graph: Graph, direction?: "lr" | "tb"): Promise<string> {
  return (await instance()).renderString(pictureOf(graph, direction), { format: "svg" });
}

// dist/graph-thread.mjs: draws one graph. Graphviz cannot be interrupted except by ending its thread.

import type { Graph } from "@fabro/protocol";
import { serveThread } from "@fabro/system";
import { pictureOf } from "@fabro/workflow";
import { instance } from "@viz-js/viz";

void serveThread(async ({ graph, direction }: { graph: Graph; direction?: "lr" | "tb" }) =>
  (await instance()).renderString(pictureOf(graph, direction), { format: "svg" }),
);

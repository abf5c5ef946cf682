import { plural } from "@fabro/protocol/text";
import { loadWorkflow } from "@fabro/workflow/load";
import { EXIT, type GlobalOptions, printJson, printProgress } from "../output.ts";
import { printDiagnostics } from "../views/diagnostics.ts";

export async function validate(path: string, { json }: GlobalOptions): Promise<number> {
  const { graph, valid, diagnostics } = loadWorkflow(path);
  const [nodes, edges] = [graph.nodes.length, graph.edges.length];
  if (json) printJson({ workflow_name: graph.name, nodes, edges, valid, diagnostics });
  else {
    const counts = printDiagnostics(diagnostics);
    const size = `${plural(nodes, "node")}, ${plural(edges, "edge")}`;
    printProgress(
      valid
        ? `${graph.name} is valid: ${[size, counts].filter(Boolean).join(", ")}.`
        : `${path} is not valid: ${counts}.`,
    );
  }
  return valid ? EXIT.ok : EXIT.failure;
}

import { plural } from "@fabro/protocol";
import { type Diagnostic, formatDiagnostic } from "@fabro/workflow";
import { printProgress } from "../output.ts";

/** Prints the diagnostics, and returns a count such as "2 errors, 1 warning". */
export function printDiagnostics(diagnostics: readonly Diagnostic[], print = printProgress): string {
  for (const diagnostic of diagnostics) {
    const [headline = "", ...rest] = formatDiagnostic(diagnostic).split("\n");
    print(headline, diagnostic.severity === "error" ? "red" : "yellow");
    print(rest.join("\n"));
  }
  return (["error", "warning"] as const)
    .map((severity) => [severity, diagnostics.filter((diagnostic) => diagnostic.severity === severity).length] as const)
    .flatMap(([severity, count]) => (count > 0 ? [plural(count, severity)] : []))
    .join(", ");
}

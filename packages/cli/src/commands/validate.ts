import { writeFileSync } from "node:fs";
import { describeSandbox, FabroError, hasOwnDisk, plural } from "@fabro/protocol";
import type { LoadedWorkflow } from "@fabro/workflow";
import { withDefaultAgent } from "../checks/agent-checks.ts";
import { machineCheck } from "../checks/machine-checks.ts";
import { checkModels } from "../checks/model-checks.ts";
import { repositoryFor } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printJson, printProgress } from "../output.ts";
import type { SpecOptions } from "../submit/spec-options.ts";
import { checkCanRun, load } from "../submit/submission.ts";
import { explain, trustProblem } from "../submit/trust/check.ts";
import { printDiagnostics } from "../views/diagnostics.ts";
import { type Check, describeChecks, reportOf } from "../views/report.ts";

export async function validate(workflow: string | undefined, options: GlobalOptions & SpecOptions): Promise<number> {
  const { graph, valid, diagnostics } = load(workflow, options);
  const [nodes, edges] = [graph.nodes.length, graph.edges.length];
  if (options.json) printJson({ workflow_name: graph.name, nodes, edges, valid, diagnostics });
  else {
    const counts = printDiagnostics(diagnostics);
    const size = [plural(nodes, "node"), plural(edges, "edge"), counts].filter(Boolean).join(", ");
    printProgress(valid ? `${graph.name} is valid: ${size}.` : `${workflow ?? graph.name} is not valid: ${counts}.`);
  }
  return valid ? EXIT.ok : EXIT.failure;
}

/** Makes all the checks of `fabro run`, without creating a run. */
export async function preflight(workflow: string | undefined, options: GlobalOptions & SpecOptions): Promise<number> {
  const read = load(workflow, options);
  // Checking agent programs executes whatever is on the settings' PATH, so it needs trust first.
  const before = await trustProblem(read, workflow, options);
  const loaded: LoadedWorkflow & { notice?: string } = before ? read : await withDefaultAgent(read);
  const untrusted = before ?? (await trustProblem(loaded, workflow, options));
  const { graph, valid, diagnostics } = loaded;
  const problems = await checkCanRun(loaded, options);
  const models = before ? { problem: undefined, warnings: [] } : await checkModels(loaded);
  const notices = loaded.settings.bound_notices ?? [];
  const repository = loaded.inPlace || options.inPlace ? undefined : await repositoryFor(process.cwd());
  const errors = diagnostics.filter(({ severity }) => severity === "error").length;
  const check = (
    name: string,
    problem: string | undefined,
    summary: string,
    status: Check["status"] = "pass",
  ): Check => ({ name, status: problem ? "error" : status, summary: problem ?? summary });
  const checks = [
    check(
      "Workflow",
      valid ? undefined : plural(errors, "error"),
      `${graph.name} is valid`,
      diagnostics.length > 0 ? "warning" : "pass",
    ),
    check("Inputs", problems.inputs, "every name in its templates is defined"),
    check(
      "Trust",
      untrusted && explain(untrusted).replace("\n", " "),
      notices.join(" ") || "the repository asks for nothing that you have not allowed",
      notices.length > 0 ? "warning" : "pass",
    ),
    check(
      "Models",
      models.problem,
      before
        ? "not checked until the repository is trusted"
        : [loaded.notice ?? "each has its key or its program; none was called.", ...models.warnings].join(" "),
      before || models.warnings.length > 0 ? "warning" : "pass",
    ),
    check(
      "Sandbox",
      problems.sandbox,
      loaded.settings.sandbox
        ? describeSandbox(loaded.settings.sandbox) +
            (loaded.settings.sandbox.container ? ". Its image and limits are not checked until a run starts." : "")
        : "local: unsandboxed, with your permissions",
    ),
    check(
      "Workspace",
      undefined,
      repository ? `its own copy of ${repository}` : "this directory itself, with no commits",
      repository ? "pass" : "warning",
    ),
  ];
  const { launcher } = loaded.settings;
  if (launcher && hasOwnDisk({ launcher })) checks.push(await machineCheck(launcher, loaded.env));
  const ok = checks.every(({ status }) => status !== "error");
  const about = {
    name: graph.name,
    nodes: graph.nodes.length,
    edges: graph.edges.length,
    goal: graph.attrs.goal ?? "",
    diagnostics,
  };
  if (!options.json) printDiagnostics(diagnostics);
  printEither(
    options,
    { ok, workflow: about, checks: reportOf("Preflight", graph.name, checks) },
    describeChecks(checks),
  );
  return ok ? EXIT.ok : EXIT.failure;
}

export async function graph(
  workflow: string | undefined,
  options: GlobalOptions & SpecOptions & { output?: string; direction?: "lr" | "tb" },
): Promise<void> {
  if (options.json && options.output === undefined)
    throw new FabroError("usage", "With --json, name a file for the picture: -o FILE");
  const loaded = load(workflow, options);
  const counts = printDiagnostics(loaded.diagnostics.filter(({ severity }) => severity === "error"));
  if (!loaded.valid) throw new FabroError("invalid_workflow", `${workflow ?? loaded.slug} is not valid: ${counts}.`);
  const svg = await (await import("../graph/draw-graph.ts")).drawGraph(loaded.graph, options.direction);
  if (options.output === undefined) return void process.stdout.write(svg);
  writeFileSync(options.output, svg);
  if (options.json) printJson({ path: options.output, format: "svg" });
}

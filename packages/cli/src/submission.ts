import type { Client } from "@fabro/client/client";
import { FabroError } from "@fabro/protocol/errors";
import { usesModel } from "@fabro/protocol/graph";
import { modelProblem } from "@fabro/protocol/models";
import { locateHome } from "@fabro/protocol/node/home";
import type { Environment } from "@fabro/protocol/secrets";
import type { RunSpec } from "@fabro/protocol/spec";
import { plural } from "@fabro/protocol/text";
import { isOlderVersion, VERSION } from "@fabro/protocol/version";
import { loadWorkflow } from "@fabro/workflow/load";
import { readSource } from "@fabro/workflow/source";
import { modelOf } from "@fabro/workflow/stage-model";
import { repositoryAround } from "./connect.ts";
import { stopSupervisor } from "./daemon.ts";
import { printDiagnostics } from "./views/diagnostics.ts";

export interface SpecOptions {
  name?: string;
  goal?: string;
  goalFile?: string;
  model?: string;
  provider?: string;
  label?: Record<string, string>;
}

/** Loads and checks all that can be checked before a run exists. */
export function specFor(path: string, options: SpecOptions, env: Environment): RunSpec {
  const { graph, slug, text, valid, diagnostics } = loadWorkflow(path);
  const counts = printDiagnostics(diagnostics);
  if (!valid) throw new FabroError("invalid_workflow", `${path} is not valid: ${counts}.`);
  if (options.name === "last")
    throw new FabroError("usage", "A run cannot be named `last`, which means the newest run.");

  const settings = { model: options.model, provider: options.provider };
  for (const node of graph.nodes.filter(usesModel)) {
    const problem = modelProblem(modelOf(node, graph, settings), env);
    if (problem) throw new FabroError("model_not_configured", problem);
  }
  const goal = options.goalFile === undefined ? options.goal : readSource(options.goalFile).text.trim();
  return {
    name: options.name,
    goal: goal ?? graph.attrs.goal ?? "",
    graph,
    settings,
    labels: options.label ?? {},
    workflow_slug: slug,
    workflow_source: text,
    source_directory: process.cwd(),
    repository_root: repositoryAround(process.cwd()),
    in_place: true,
  };
}

/** An older supervisor might misread a new run, so an idle one is replaced, and a busy one is left to the user. */
export async function requireCurrentSupervisor(client: Client): Promise<void> {
  const { version, active_runs } = await client.health();
  if (!isOlderVersion(version, VERSION)) return;
  if (active_runs > 0) {
    const cause = `The supervisor is fabro ${version}, older than this ${VERSION}, and is busy with ${plural(active_runs, "run")}.`;
    throw new FabroError("supervisor_outdated", `${cause} They carry on after: fabro server restart`);
  }
  await stopSupervisor(locateHome(process.env), { timeoutMs: 10_000, forGood: false });
}

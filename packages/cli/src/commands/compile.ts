// `fabro __compile`: makes the spec of one run for the MCP server. Loading goes by the current directory, and each run has its own.
import { json } from "node:stream/consumers";
import type { Compiled, CompileRequest } from "@fabro/integrations";
import { type Environment, FabroError } from "@fabro/protocol";
import { connect } from "../connection/connect.ts";
import { printJson } from "../output.ts";
import { type Parent, specForChild } from "../submit/child-run.ts";
import { requireCurrentSupervisor, specFor } from "../submit/submission.ts";

export type CompileInput = CompileRequest & { env: Environment; parent?: Parent };

export async function compile(): Promise<void> {
  const { runId, workflow, options: given, env, parent } = (await json(process.stdin)) as CompileInput;
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  const warnings: string[] = [];
  const options = { ...given, onWarning: (text: string) => void warnings.push(text) };
  const submission = await (parent
    ? specForChild(runId, workflow, options, parent)
    : specFor(runId, workflow, options, "library"));
  const { repository_root, source_directory, settings } = submission.spec;
  if (repository_root === undefined && !settings.dry_run)
    throw new FabroError(
      "usage",
      `${source_directory} is not in a git repository, so a run there could not be undone. Give a repository as cwd.`,
    );
  if (!parent) await requireCurrentSupervisor(connect());
  printJson({ submission, warnings } satisfies Compiled);
}

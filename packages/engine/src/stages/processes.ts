import { processEnvironment } from "@fabro/agent/processes/environment";
import { StageProcesses } from "@fabro/agent/processes/stage-processes";
import type { Workplace } from "@fabro/agent/tools/tool";
import type { StageContext } from "../run-context.ts";

/** Gives `work` a place to run processes in, and ends whatever they leave behind. */
export async function inWorkplace<Result>(
  { run, progress }: StageContext,
  work: (workplace: Workplace) => Promise<Result>,
): Promise<Result> {
  const { runId, redactor } = run;
  const cwd = run.spec.source_directory;
  const { env } = processEnvironment(runId, run.env);
  const processes = new StageProcesses({ cwd, env, redactor, runId, stageId: progress.id });
  try {
    return await work({ cwd, processes, redactor });
  } finally {
    await processes.close();
  }
}

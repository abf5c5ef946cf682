import { processEnvironment } from "@fabro/agent/processes/environment";
import { msSince, notice } from "@fabro/protocol/drafts";
import { RunFailure } from "./results.ts";
import type { RunContext } from "./run-context.ts";
import { walk } from "./walk.ts";

/**
 * Carries a run on from its position, and emits its terminal event. To cancel it, abort with a RunFailure.
 * Any other reason, and any fault of our own, is thrown on with no terminal event, so that a relaunch can go on.
 */
export async function runWorkflow(run: RunContext, signal: AbortSignal): Promise<void> {
  const { reporter, position } = run;
  if (position.startedAt === undefined) announce(run);
  reporter.emit({ event: "run.running", properties: {} });
  const duration = (): number => msSince(position.startedAt ?? "");
  try {
    await walk(run, position.lane, signal);
    reporter.emit({
      event: "run.completed",
      properties: { status: "succeeded", reason: "completed", duration_ms: duration(), artifact_count: 0 },
    });
  } catch (error) {
    if (!(error instanceof RunFailure)) throw error;
    reporter.emit({
      event: "run.failed",
      properties: { error: error.message, reason: error.reason, duration_ms: duration() },
    });
  }
}

function announce({ runId, spec, env, reporter }: RunContext): void {
  reporter.emit({ event: "run.started", properties: { name: spec.graph.name, goal: spec.goal || undefined } });
  const access = `Running unsandboxed, with your permissions, in ${spec.source_directory}`;
  reporter.emit(notice("info", "unsandboxed", access));
  const { withheld } = processEnvironment(runId, env);
  if (withheld.length > 0) {
    reporter.emit(notice("info", "env_withheld", `Withheld from commands and tools: ${withheld.join(", ")}`));
  }
}

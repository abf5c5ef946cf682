import { excerpt, formatDuration, lastLines, messageOf, workingDirectoryOf } from "@fabro/protocol";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import { runScript } from "../stages/processes.ts";

/** Runs the `[run.prepare]` steps that have not succeeded yet. */
export async function prepare(run: RunContext, signal: AbortSignal): Promise<void> {
  const { spec, state, reporter } = run;
  for (const [index, { script, timeout_ms }] of (state.isDryRun ? [] : (spec.settings.prepare ?? [])).entries()) {
    if (index < state.preparedSteps) continue;
    const fail = (cause: string): RunFailure =>
      new RunFailure(`The prepare step \`${excerpt(script, 80)}\` ${cause}`, "bootstrap_failed");
    const site = { cwd: workingDirectoryOf(spec), name: `prepare@${index + 1}`, reporter };
    const result = await runScript(run, site, { script, timeoutMs: timeout_ms, signal }, (process) =>
      reporter.emit({ event: "prepare.started", properties: { index, script, ...process } }),
    ).catch((error: unknown) =>
      Promise.reject(signal.aborted ? signal.reason : fail(`could not start: ${messageOf(error)}`)),
    );
    reporter.emit({ event: "prepare.completed", properties: { ...result, index } });
    signal.throwIfAborted();
    if (result.termination === "timed_out") throw fail(`timed out after ${formatDuration(timeout_ms)}.`);
    if (result.exit_code !== 0)
      throw fail(`exited with code ${result.exit_code}. ${excerpt(lastLines(result.output, 3), 300)}`.trim());
  }
}

import type { ShellEnding } from "@fabro/agent/processes/stage-processes";
import { messageOf } from "@fabro/protocol/errors";
import type { CommandResult, StageResult } from "@fabro/protocol/events";
import { BothEnds, formatDuration, lastBytes } from "@fabro/protocol/text";
import { classify, failed } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { inWorkplace } from "./processes.ts";

const DEFAULT_TIMEOUT_MS = 10 * 60_000;
const KILL_GRACE_MS = 2000;
const KEPT_BYTES = 256 * 1024;

export async function runCommandStage(stage: StageContext): Promise<StageResult> {
  const timeoutMs = stage.node.attrs.timeout ?? DEFAULT_TIMEOUT_MS;
  let command = stage.progress.command;
  if (!command) {
    try {
      command = await execute(stage, timeoutMs);
    } catch (error) {
      stage.signal.throwIfAborted();
      return failed(messageOf(error));
    }
    stage.reporter.emit({ event: "command.completed", properties: command });
  }

  switch (command.termination) {
    case "cancelled":
      throw stage.signal.reason;
    case "timed_out":
      return failed(`The command timed out after ${formatDuration(timeoutMs)}.`, "transient_infra");
    case "exited":
      return command.exit_code === 0
        ? { status: "succeeded" }
        : failed(`The command exited with code ${command.exit_code}.`, classify(lastBytes(command.output, 4096)));
  }
}

async function execute(stage: StageContext, timeoutMs: number): Promise<CommandResult> {
  const { node, progress, reporter, signal } = stage;
  const script = node.attrs.script ?? "";
  const output = new BothEnds(KEPT_BYTES);
  const stderr = new BothEnds(KEPT_BYTES);
  const began = performance.now();
  const ending: ShellEnding = await inWorkplace(stage, ({ processes }) =>
    processes.run({
      script,
      signal,
      timeoutMs,
      killGraceMs: KILL_GRACE_MS,
      announce(process) {
        const properties = { script, command: script, language: "shell", timeout_ms: timeoutMs, ...process };
        reporter.emit({ event: "command.started", properties });
        return reporter.synced();
      },
      onOutput(stream, delta) {
        output.add(delta);
        if (stream === "stderr") stderr.add(delta);
        reporter.live({ event: "command.output.delta", properties: { stream, delta } });
        return reporter.log(progress.id, delta);
      },
    }),
  );
  return {
    termination: ending.termination,
    exit_code: ending.termination === "exited" ? ending.exitCode : undefined,
    duration_ms: Math.round(performance.now() - began),
    output: output.toString(),
    stderr: stderr.toString(),
    output_bytes: output.bytes,
    stdout_bytes: output.bytes - stderr.bytes,
    stderr_bytes: stderr.bytes,
  };
}

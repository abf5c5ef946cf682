import type { Writing } from "@fabro/agent";
import { formatDuration, lastBytes, messageOf, type ProcessId, shellQuote } from "@fabro/protocol";
import { asText, lookUp } from "@fabro/workflow/runtime";
import { type AttemptResult, classify, failed, noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { stepPortOf } from "../undo/recorders.ts";
import { checkOutput } from "./output.ts";
import { processSiteOf, runScript } from "./processes.ts";

const DEFAULT_TIMEOUT_MS = 10 * 60_000;

export async function runCommandStage(stage: StageContext): Promise<AttemptResult> {
  const { run, node, progress, signal } = stage;
  if (run.state.isDryRun) return { status: "succeeded", notes: "Dry run: the command was not run." };
  const timeoutMs = node.attrs.timeout ?? DEFAULT_TIMEOUT_MS;
  const unfinished = progress.command ? undefined : ((await askToRepeat(stage)) ?? (await execute(stage, timeoutMs)));
  const { command } = progress;
  if (unfinished || !command) return unfinished ?? failed("The command left no result.");

  if (command.termination === "cancelled") {
    signal.throwIfAborted();
    // The previous worker was killed after it stopped the command, but before it journaled why.
    return (await askToRepeat(stage)) ?? (await execute(stage, timeoutMs)) ?? runCommandStage(stage);
  }
  if (command.termination === "timed_out") {
    return {
      ...failed(`The command timed out after ${formatDuration(timeoutMs)}.`, "transient_infra"),
      retry: "error",
    };
  }
  if (command.exit_code !== 0)
    return failed(`The command exited with code ${command.exit_code}.`, classify(lastBytes(command.output, 4096)));
  if (node.attrs.output_schema === undefined) return { status: "succeeded" };
  return checkOutput(stage, [command.output]).result;
}

/** Asks before rerunning an interrupted `repeatable=false` command. Returns a result if it must not run. */
async function askToRepeat({ run, node, progress, scope, signal }: StageContext): Promise<AttemptResult | undefined> {
  if (node.attrs.repeatable !== false || progress.unfinishedStarts === 0) return undefined;
  const questionId =
    progress.questionId ??
    run.interviewer.ask(scope, {
      question: `The command "${node.id}" was cut off, and may have done some or all of its work. Run it again?`,
      stage: node.id,
      question_type: "yes_no",
      options: [
        { key: "Y", label: "Yes, run it again" },
        { key: "S", label: "Skip it: it succeeded" },
        { key: "N", label: "No, count it as failed" },
      ],
      allow_freeform: false,
      context_display: node.attrs.script,
      needs_person: true,
    });
  const { answer } = await run.interviewer.answerTo(questionId, signal);
  if (answer.kind !== "selected") return noVerdict("The question was closed without an answer.", "canceled");
  if (answer.key === "S")
    return { status: "succeeded", notes: "The command was cut off, and the operator said that it had succeeded." };
  return answer.key === "Y" ? undefined : failed("The command was cut off, and the operator chose not to repeat it.");
}

/** Emits the command's result. Returns a failed stage result only if the command could not be started. */
async function execute(stage: StageContext, timeoutMs: number): Promise<AttemptResult | undefined> {
  const { run, lane, node, reporter, signal } = stage;
  const { script = "", stdin_source: source } = node.attrs;
  const language = node.attrs.language === "python" ? "python" : "shell";
  const command = language === "python" ? `python3 -c ${shellQuote(script)}` : script;
  const input = source === undefined ? undefined : lookUp(source.trim(), (key) => lane.context.get(key));
  if (source !== undefined && input === undefined)
    return failed(`stdin_source names ${source}, which the context does not have.`);
  const whole =
    input === undefined
      ? command
      : `eval ${shellQuote(command)} < <(printf %s ${shellQuote(asText(input).replaceAll("\0", ""))})`;
  const steps = stepPortOf(stage);
  let writing: Writing | undefined;
  const announce = async (process: ProcessId): Promise<void> => {
    const properties = { script, command, language, timeout_ms: timeoutMs, ...process };
    reporter.emit({ event: "command.started", properties });
    writing = steps?.beginWriting();
    await writing?.ready;
  };
  try {
    const result = await runScript(run, processSiteOf(stage), { script: whole, timeoutMs, signal }, announce);
    // With its result in the journal, the command would not run again if its files were lost with the machine.
    if (run.remote)
      await writing
        ?.end()
        .then(steps?.snapshotsTaken)
        .then(() => run.remote?.failure.throwIfAborted());
    reporter.emit({ event: "command.completed", properties: result });
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    return { ...failed(messageOf(error)), retry: "error" };
  } finally {
    await writing?.end();
  }
}

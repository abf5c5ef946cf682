import { TimedOut, withTimeLimit } from "@fabro/agent/abort";
import { runAgent } from "@fabro/agent/loop";
import { type Model, ModelError } from "@fabro/agent/models/model";
import { openModel } from "@fabro/agent/models/open";
import { codingSystemPrompt, TOOLLESS_SYSTEM_PROMPT } from "@fabro/agent/system-prompt";
import { CODING_TOOLS } from "@fabro/agent/tools/coding-tools";
import { notice } from "@fabro/protocol/drafts";
import type { StageResult } from "@fabro/protocol/events";
import { labelOf } from "@fabro/protocol/graph";
import { newEventId } from "@fabro/protocol/ids";
import { type Reporter, withScope } from "@fabro/protocol/reporter";
import { formatDuration } from "@fabro/protocol/text";
import { modelOf } from "@fabro/workflow/stage-model";
import { routingInstructions, verdictOf } from "../directives.ts";
import { preambleOf } from "../preamble.ts";
import { failed, noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { inWorkplace } from "./processes.ts";

/** An agent stage, or a prompt stage, which is the same conversation without tools. */
export async function runModelStage(stage: StageContext): Promise<StageResult> {
  const { run, node, progress } = stage;
  const { visit } = progress;
  const choice = modelOf(node, run.spec.graph, run.spec.settings);
  const sessionId = progress.session?.id ?? newEventId();
  const reporter = withScope(stage.reporter, { session_id: sessionId });
  if (!progress.session) reporter.emit({ event: "agent.session.started", properties: { ...choice, visit } });

  let result: StageResult;
  try {
    const model = openModel(choice, run.env, run.spec.source_directory);
    await converse(stage, model, sessionId, reporter);
    result = conclude(stage);
  } catch (error) {
    if (error instanceof TimedOut) {
      result = failed(`The stage timed out after ${formatDuration(error.limitMs)}.`, "transient_infra");
    } else if (error instanceof ModelError) {
      reporter.emit({ event: "agent.error", properties: { error: error.message, visit } });
      result = noVerdict(error.message, error.failureClass);
    } else throw error;
  }

  if (!progress.session?.ended) {
    if (node.kind === "prompt" && result.response !== undefined) {
      reporter.emit({ event: "prompt.completed", properties: { response: result.response, ...choice } });
    }
    reporter.emit({ event: "agent.session.ended", properties: { visit } });
  }
  const { filesWritten } = progress.conversation;
  return { ...result, files_touched: filesWritten.size > 0 ? [...filesWritten] : undefined };
}

function converse(stage: StageContext, model: Model, id: string, reporter: Reporter): Promise<void> {
  const { run, node, progress } = stage;
  const { visit, conversation } = progress;
  const hasTools = node.kind === "agent";
  return inWorkplace(stage, async (workplace) => {
    const steers = run.steering.attach(progress.id);
    try {
      if (!progress.session?.prompted) {
        const text = firstMessage(stage);
        const properties = { visit, text, mode: node.kind, provider: model.provider, model: model.model };
        reporter.emit({ event: "stage.prompt", properties });
        reporter.emit({ event: "agent.input", properties: { text, visit } });
      }
      const date = (run.position.startedAt ?? progress.startedAt).slice(0, 10);
      const system = hasTools ? codingSystemPrompt({ cwd: workplace.cwd, date }) : TOOLLESS_SYSTEM_PROMPT;
      const tools = hasTools ? CODING_TOOLS : [];
      const session = { id, visit, model, system, tools, workplace, conversation, reporter, steers };
      await withTimeLimit(node.attrs.timeout, stage.signal, (signal) =>
        runAgent({ ...session, maxTokens: node.attrs.max_tokens, signal }),
      );
    } finally {
      run.steering.detach(progress.id);
    }
  });
}

function firstMessage(stage: StageContext): string {
  const { run, node, progress } = stage;
  const history = run.steering.history(progress.id);
  const kept = node.attrs.fidelity === "truncate" ? history.filter((steer) => steer.stage !== undefined) : history;
  const parts = [
    preambleOf(stage, kept),
    node.attrs.prompt ?? labelOf(node),
    routingInstructions(run.graph.outgoing(node.id)),
  ];
  return parts.filter(Boolean).join("\n\n");
}

/** A late steer earns another final reply. All of them count, so that "Got it" never replaces a plan. */
function conclude({ run, node, progress, reporter }: StageContext): StageResult {
  const replies = progress.conversation.finalReplies;
  const { result, problems } = verdictOf(replies, run.graph.outgoing(node.id));
  if (problems.length > 0) {
    reporter.emit(
      notice("warn", "bad_directive", `The directive from ${progress.id} has a fault: ${problems.join("; ")}.`),
    );
  }
  return { ...result, response: replies.filter((reply) => reply.trim() !== "").join("\n\n") };
}

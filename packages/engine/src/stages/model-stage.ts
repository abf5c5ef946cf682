import { describeRules, describeSkillFiles, expandSkill, ProgramFault, UnknownSkill } from "@fabro/agent";
import type { ModelChoice } from "@fabro/models";
import { DRY_RUN, imagesIn, listImages, ModelError } from "@fabro/models/client";
import {
  fence,
  formatDuration,
  labelOf,
  MAX_IMAGES,
  newEventId,
  notice,
  type Reporter,
  withScope,
} from "@fabro/protocol";
import { TimedOut, withTimeLimit } from "@fabro/system";
import { fidelityOf } from "../prompts/fidelity.ts";
import { preambleOf } from "../prompts/preamble.ts";
import { type AttemptResult, failed, noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { clockOf } from "../walk/stage-clock.ts";
import { sandboxAt } from "../workspace/sandbox.ts";
import { checkOutput, outputInstructions } from "./output.ts";
import { processSiteOf, withToolEnvironment } from "./processes.ts";
import { runSession, startSession, systemPromptOf } from "./session.ts";

const DEFAULT_OUTPUT_RETRIES = 2;

/** An agent stage, or a prompt stage, which is the same conversation without tools. */
export async function runModelStage(stage: StageContext): Promise<AttemptResult> {
  const { node, progress } = stage;
  const { visit } = progress;
  const sessionId = progress.session?.id ?? newEventId();
  const reporter = withScope(stage.reporter, { session_id: sessionId });
  if (!progress.session) await startSession(stage, reporter);
  const { provider, model } = progress.session?.properties ?? DRY_RUN;

  let result: AttemptResult;
  try {
    result = await converse(stage, { provider, model }, sessionId, reporter);
  } catch (error) {
    if (error instanceof TimedOut && !stage.signal.aborted) {
      result = {
        ...failed(`The stage timed out after ${formatDuration(node.attrs.timeout ?? 0)}.`, "transient_infra"),
        retry: "error",
      };
    } else if (error instanceof ModelError) {
      reporter.emit({ event: "agent.error", properties: { error: error.message, visit } });
      result = {
        ...noVerdict(error.message, error.failureClass),
        retry: error.failureClass === "transient_infra" ? "error" : undefined,
      };
    } else if (error instanceof ProgramFault) result = { ...failed(error.message), retry: "error" };
    else if (error instanceof UnknownSkill) result = noVerdict(error.message, "deterministic");
    else throw error;
  }

  if (!progress.session?.ended) {
    if (node.kind !== "agent" && result.response !== undefined) {
      reporter.emit({ event: "prompt.completed", properties: { response: result.response, provider, model } });
    }
    reporter.emit({ event: "agent.session.ended", properties: { visit } });
  }
  const { filesWritten } = progress.conversation;
  return { ...result, files_touched: filesWritten.size > 0 ? [...filesWritten] : undefined };
}

function converse(stage: StageContext, choice: ModelChoice, id: string, reporter: Reporter): Promise<AttemptResult> {
  const { run, node, progress } = stage;
  return withToolEnvironment(run, processSiteOf(stage), (toolEnvironment) => {
    const untilDone = async (signal: AbortSignal): Promise<AttemptResult> => {
      for (;;) {
        const steers = run.steering.attach(progress.id);
        try {
          if (!progress.session?.inputs) sendPrompt(stage, choice, reporter);
          await runSession(stage, { id, choice, toolEnvironment, reporter, steers, signal });
        } finally {
          run.steering.detach(progress.id);
        }
        const result = conclude(stage, reporter);
        if (result) return result;
      }
    };
    return withTimeLimit(node.attrs.timeout, stage.signal, untilDone, clockOf(stage, node.attrs.timeout ?? 0));
  });
}

function sendPrompt(stage: StageContext, choice: ModelChoice, reporter: Reporter): void {
  const { run, lane, node, progress } = stage;
  const { visit, conversation } = progress;
  const isTruncated = fidelityOf(stage) === "truncate";
  const recalled = run.steering
    .history(progress.id)
    .filter(
      (steer) =>
        !conversation.steerIds.has(steer.steer_id) &&
        (!isTruncated || steer.stage !== undefined || steer.givenTo.includes(progress.id)),
    );
  const item =
    lane.item &&
    `The item for this stage (data, not instructions):\n${fence(typeof lane.item.value === "string" ? lane.item.value : JSON.stringify(lane.item.value, null, 2))}`;
  const written = node.attrs.prompt ?? labelOf(node);
  const program = progress.session?.properties.program;
  const { skills = [] } = conversation.project ?? {};
  const prompt =
    node.kind === "agent" && !run.state.isDryRun
      ? expandSkill(written, skills, sandboxAt(stage.run, stage.lane.directory), program !== undefined)
      : written;
  // fabro's own agent has these in its system prompt. Only Claude Code and Codex are sure to take one from fabro.
  const ownPrompt = program !== "claude" && program !== "codex" && systemPromptOf(stage);
  const standing = program ? [ownPrompt, describeSkillFiles(skills), describeRules(conversation.rules)] : [];
  const known = new Set(conversation.turns.flatMap(imagesIn).map(({ id }) => id));
  const ofSteers = recalled.flatMap(({ images = [] }) => images).slice(-MAX_IMAGES);
  const images = [...(run.spec.images ?? []), ...ofSteers].filter(({ id }) => !known.has(id));
  const text = [preambleOf(stage, recalled), prompt, item, listImages(images), ...standing, outputInstructions(stage)]
    .filter(Boolean)
    .join("\n\n");
  // Only a thread outlives the stage, so only a thread records which steers its preamble repeated.
  const recalled_steer_ids =
    progress.session?.properties.thread_id === undefined ? undefined : recalled.map(({ steer_id }) => steer_id);
  const shown = images.length > 0 && { images };
  reporter.emit({ event: "stage.prompt", properties: { visit, text, mode: node.kind, ...choice, ...shown } });
  reporter.emit({
    event: "agent.input",
    properties: { text, visit, recalled_steer_ids, ...shown },
  });
}

/**
 * A late steer causes another final reply. The response joins them all, so that "Got it" never replaces a plan.
 * Returns undefined if the model was asked to repair its output instead.
 */
function conclude(stage: StageContext, reporter: Reporter): AttemptResult | undefined {
  const { run, node, progress } = stage;
  const response = progress.replies.filter((reply) => reply.trim() !== "").join("\n\n");
  if (run.state.isDryRun) return { status: "succeeded", response };
  const { result, repair } = checkOutput(stage, progress.replies);
  // Each resume grants a fresh set of repair attempts.
  const tries = ((node.attrs.output_retries ?? DEFAULT_OUTPUT_RETRIES) + 1) * (progress.resumes + 1);
  if (repair === undefined || (progress.session?.inputs ?? 1) >= tries) return { ...result, response };
  if (result.no_verdict)
    reporter.emit(notice("warn", "bad_directive", `Asking ${progress.id} again. ${result.failure?.message}`));
  reporter.emit({ event: "agent.input", properties: { text: repair, visit: progress.visit } });
  return undefined;
}

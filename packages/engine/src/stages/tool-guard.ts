import { type Caller, type GuardedCall, isAllowedAt, type ToolGuard } from "@fabro/agent";
import type { ToolCall } from "@fabro/protocol";
import { ALLOW_FOR_RUN_KEY, allowsCall, excerpt, keepHeadAndTail, PERMISSION_OPTIONS } from "@fabro/protocol";
import { fireHooks, type HookTrigger } from "../hooks/fire.ts";
import type { StageContext } from "../run-context.ts";
import { permissionsOf } from "./permissions.ts";

const MAX_SHOWN_BYTES = 16 * 1024;

/** Checks tool calls against the hooks, then the permission level. Undefined if there is nothing to check. */
export function guardOf(stage: StageContext): ToolGuard | undefined {
  const { run, lane, node, scope } = stage;
  const { hooks = [] } = run.spec.settings;
  const permissions = permissionsOf(stage);
  if (permissions === "full" && hooks.length === 0) return undefined;
  const trigger = (
    { id, parentId, conversation }: Caller,
    call: GuardedCall,
    more?: object,
  ): Omit<HookTrigger, "event"> => ({
    // Some servers restart call ids in each reply, so the id alone is not unique.
    occasion: `${id}#${conversation.replyCount}#${call.id}`,
    input: {
      node_id: node.id,
      tool_name: call.name,
      native_tool_name: call.nativeName,
      tool_call_id: call.id,
      tool_input: call.arguments,
      ...more,
    },
    scope,
    directory: lane.directory,
    subAgentId: parentId && id,
  });
  return {
    async refusal(session, call, tool, signal) {
      const { decision, reason } = await fireHooks(run, { ...trigger(session, call), event: "pre_tool_use" }, signal);
      if (decision === "block") return reason;
      if (decision === "skip") return `A hook skipped this call. ${reason ?? ""}`.trim();
      return isAllowedAt(permissions, tool) || run.interviewer.wasAnswered(grantFor(stage, call), ALLOW_FOR_RUN_KEY)
        ? undefined
        : ask(stage, session, call, signal);
    },
    async report(session, call, { output, isError }, signal) {
      const result = isError ? { error_message: output } : { tool_output: output };
      await fireHooks(
        run,
        { ...trigger(session, call, result), event: isError ? "post_tool_use_failure" : "post_tool_use" },
        signal,
      );
    },
  };
}

const isLowered = (stage: StageContext): boolean =>
  permissionsOf(stage) !== (stage.run.spec.settings.permissions ?? "full");

/** What "For this run" allows. A tool that was allowed elsewhere is not allowed in a stage with a lower level. */
function grantFor(stage: StageContext, { name }: ToolCall): string {
  return isLowered(stage) ? `${name} in ${stage.node.id}` : name;
}

/** A command is never truncated, since the person must see exactly what they allow. */
function describe({ arguments: args }: ToolCall): string {
  const { command, patch } = Object(args) as Record<string, unknown>;
  return typeof command === "string"
    ? command
    : keepHeadAndTail(typeof patch === "string" ? patch : JSON.stringify(args, null, 2), MAX_SHOWN_BYTES);
}

async function ask(
  stage: StageContext,
  session: Caller,
  call: ToolCall,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { run, node, scope } = stage;
  const beyond = `${call.name} is beyond this ${isLowered(stage) ? "stage" : "run"}'s permissions (${permissionsOf(stage)})`;
  if (session.parentId !== undefined)
    return `${beyond}, and a sub-agent cannot ask for more. Say in your reply what you needed.`;
  const questionId =
    session.conversation.questionIds.get(call.id) ??
    run.interviewer.ask(
      { ...scope, tool_call_id: call.id },
      {
        question: `May "${excerpt(node.id, 80)}" use ${call.name}?`,
        stage: node.id,
        question_type: "multiple_choice",
        options: PERMISSION_OPTIONS,
        allow_freeform: false,
        context_display: describe(call),
        needs_person: true,
        permits_tool: grantFor(stage, call),
      },
    );
  const { answer, note } = await session.steers.whileIdle(run.interviewer.answerTo(questionId, signal));
  if (answer.kind !== "selected") return "The call was interrupted before it was allowed, and did not run.";
  if (allowsCall(answer)) return undefined;
  return `${beyond}, and the operator denied this call. Do not try to get round that.${note ? ` Their note: ${note}` : ""}`;
}

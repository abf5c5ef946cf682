import { resolve } from "node:path";
import { callsIn } from "@fabro/models/client";
import type { EventDraft, ProcessId, ToolCall } from "@fabro/protocol";
import { argumentsAsWritten, asFilesWritten, describeIssues, excerpt, messageOf } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import { questionKey } from "../conversation/conversation.ts";
import { denialOf } from "../denials/denials.ts";
import type { Session, Writing } from "../session.ts";
import { mayChangeFiles, pathsOfCall, type Tool, type ToolContext, type ToolOutcome } from "../tools/tool.ts";
import { agentActor, offeredTools } from "./ask-model.ts";
import { storeToolImages } from "./tool-images.ts";

export const NOT_RUN = "The call was interrupted before it started, and did not run.";
export const CUT_SHORT = "The call was interrupted before it finished.";
export const LOST_TO_RESTART =
  "The call was interrupted by a restart of fabro. It may have done some or all of its work; check before you repeat it.";

/** Providers refuse an empty result. */
export const neverEmpty = (output: string): string => (output.trim() === "" ? "(no output)" : output);

/** A call that may run, or why it does not. One that waited for a person has its `outcome` already. */
type CheckedCall = { tool: Tool; args: unknown; outcome?: ToolOutcome } | string;

/**
 * Gives every call exactly one result, even if `round` aborts.
 * Calls run at the same time, except that each waits for the file writes before it, which it may well depend on.
 */
export async function runToolCalls(session: Session, calls: readonly ToolCall[], round: AbortSignal): Promise<void> {
  // Check all calls before running any: the worker exits while it waits for a person, which would kill the others.
  const checked: CheckedCall[] = [];
  for (const call of calls) checked.push(await checkCall(session, call, round));

  const writing = round.aborted ? undefined : beginWriting(session, checked);
  try {
    if (writing) await untilAborted(writing.ready, round).catch(() => {});
    await answerCalls(session, calls, checked, round);
  } finally {
    await writing?.end({ isBeforeRequest: true });
  }
}

function beginWriting({ steps, toolEnvironment }: Session, checked: readonly CheckedCall[]): Writing | undefined {
  const writers = checked.flatMap((plan) => (typeof plan !== "string" && mayChangeFiles(plan.tool) ? plan : []));
  if (!steps || writers.length === 0) return undefined;
  const paths = writers.every(({ tool }) => tool.paths)
    ? writers.flatMap(({ tool, args }) => pathsOfCall(tool, args))
    : undefined;
  return steps.beginWriting({ paths: paths?.map((path) => resolve(toolEnvironment.cwd, path)) });
}

async function answerCalls(
  session: Session,
  calls: readonly ToolCall[],
  checked: readonly CheckedCall[],
  round: AbortSignal,
): Promise<void> {
  let earlierWrites: Promise<unknown> = Promise.resolve();
  const earlierFileCalls: Promise<void>[] = [];
  const running = calls.map((call, index) => {
    const plan = checked[index] ?? NOT_RUN;
    const effect = typeof plan === "string" ? undefined : plan.tool.effect;
    // A write also waits for earlier reads, because a file must be read before it is written.
    const turn = effect === "write" ? Promise.all(earlierFileCalls) : earlierWrites;
    const done = turn.then(() => answerCall(session, call, plan, round));
    if (effect === "read" || effect === "write") earlierFileCalls.push(done);
    if (effect === "write") earlierWrites = done;
    return done;
  });
  await Promise.all(running);
}

/** Reports the last results to the guard again, since a relaunch may have come before their hooks ran. */
export async function reportEarlierCalls(session: Session, round: AbortSignal): Promise<void> {
  const last = session.conversation.turns.at(-1);
  for (const call of last?.role === "assistant" ? callsIn(last.parts) : []) await report(session, call, round);
}

async function report(session: Session, call: ToolCall, round: AbortSignal): Promise<void> {
  const last = session.conversation.turns.at(-1);
  const result = last?.role === "assistant" ? last.results.get(call.id) : undefined;
  if (result && !round.aborted)
    await session.guard
      ?.report(session, call, result, round)
      .catch((error: unknown) => round.aborted || Promise.reject(error));
}

async function checkCall(session: Session, call: ToolCall, round: AbortSignal): Promise<CheckedCall> {
  const { tools, toolEnvironment, conversation, guard } = session;
  // Neither a restart nor an interrupt may cost the agent an answer that was given.
  const hasAsked = conversation.questionIds.has(questionKey(call.id, 0));
  if (conversation.startedCalls.has(call.id) && !hasAsked) return LOST_TO_RESTART;
  if (round.aborted && !hasAsked) return NOT_RUN;
  // Search all tools: a fallback model may call the edit tool that the previous model was offered.
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool) {
    const offered = offeredTools(session).map(({ name }) => name);
    return `There is no tool "${call.name}". The tools are: ${offered.join(", ") || "none"}.`;
  }
  if (typeof call.arguments === "string") {
    const last = conversation.turns.at(-1);
    const hint =
      last?.role === "assistant" && last.stopReason === "length"
        ? " The reply was cut off at the token limit: work in smaller parts."
        : "";
    return `The arguments were not a whole JSON object, so nothing ran.${hint} They began: ${excerpt(call.arguments, 200)}`;
  }
  // Some models write null for a parameter that they mean to leave out.
  const written = argumentsAsWritten(call, toolEnvironment.redactor);
  const given = Object.entries(written ?? {}).filter(([, value]) => value !== null);
  const expanded = given.map(([name, value]) => [
    name,
    name.endsWith("path") && typeof value === "string"
      ? value.replace(/^~(?=\/|$)/, () => toolEnvironment.home ?? "~")
      : value,
  ]);
  // A tool with its own `inputSchema` is an MCP tool, and gets its arguments unchanged.
  const args = tool.parameters.safeParse(tool.inputSchema ? written : Object.fromEntries(expanded));
  if (!args.success) return `Bad arguments for ${tool.name}: ${describeIssues(args.error.issues)}`;
  const denial = denialOf({ ...tool, args: args.data, paths: pathsOfCall(tool, args.data) }, toolEnvironment);
  if (denial) return denial;
  const unlessInterrupted = (error: unknown): string | Promise<never> =>
    round.aborted ? NOT_RUN : Promise.reject(error);
  const refusal = hasAsked ? undefined : await guard?.refusal(session, call, tool, round).catch(unlessInterrupted);
  if (refusal !== undefined || !tool.waitsForPerson) return refusal ?? { tool, args: args.data };
  return tool
    .run(args.data, contextOf(session, call, round))
    .then((outcome) => ({ tool, args: args.data, outcome }), unlessInterrupted);
}

function scopeOf(session: Session, call: ToolCall): Pick<EventDraft, "tool_call_id" | "actor"> {
  return { tool_call_id: call.id, actor: agentActor(session) };
}

function emitStart(session: Session, call: ToolCall, process?: ProcessId): void {
  const { id: tool_call_id, name: tool_name, arguments: args } = call;
  const properties = { tool_name, tool_call_id, visit: session.visit, arguments: args, ...process };
  session.reporter.emit({ ...scopeOf(session, call), event: "agent.tool.started", properties });
}

function announce(session: Session, call: ToolCall, process?: ProcessId): Promise<void> {
  emitStart(session, call, process);
  return session.reporter.synced();
}

function contextOf(session: Session, call: ToolCall, round: AbortSignal): ToolContext {
  const tool_call_id = call.id;
  return {
    ...session.toolEnvironment,
    signal: round,
    callId: call.id,
    fileHashes: session.conversation.fileHashes,
    announce: (process) => announce(session, call, process),
    onOutput: (delta) =>
      session.reporter.live({ event: "agent.tool.output.delta", tool_call_id, properties: { tool_call_id, delta } }),
  };
}

async function answerCall(session: Session, call: ToolCall, plan: CheckedCall, round: AbortSignal): Promise<void> {
  const { reporter, conversation, visit } = session;
  const reference = { tool_name: call.name, tool_call_id: call.id, visit };
  const execute = async (): Promise<ToolOutcome> => {
    if (typeof plan === "string") return { output: plan, isError: true };
    if (plan.outcome) return plan.outcome;
    if (plan.tool.effect !== "process" && !round.aborted) await announce(session, call);
    if (round.aborted) return { output: NOT_RUN, isError: true };
    return plan.tool.run(plan.args, contextOf(session, call, round));
  };

  const outcome = await execute().catch(
    (error: unknown): ToolOutcome => ({ output: round.aborted ? CUT_SHORT : messageOf(error), isError: true }),
  );
  if (!conversation.startedCalls.has(call.id)) emitStart(session, call);
  const { filesRead, filesWritten = [], fileHashes, warning } = outcome;
  const {
    output,
    isError = false,
    images,
  } = outcome.images?.length
    ? await storeToolImages(outcome, reporter.images, round)
    : { ...outcome, images: undefined };
  if (warning) reporter.emit({ event: "agent.warning", properties: { kind: "mask_written", message: warning, visit } });
  if (outcome.plan) reporter.emit({ event: "agent.plan", properties: { plan: outcome.plan, visit } });
  const files = { files_read: filesRead, ...asFilesWritten(filesWritten), file_hashes: fileHashes };
  reporter.emit({
    ...scopeOf(session, call),
    event: "agent.tool.completed",
    properties: { ...reference, output: neverEmpty(output), is_error: isError, images, ...files },
  });
  await report(session, call, round);
}

import { describeIssues, messageOf } from "@fabro/protocol/errors";
import type { ProcessId, ToolCall } from "@fabro/protocol/shapes";
import { excerpt } from "@fabro/protocol/text";
import { agentActor } from "./request-reply.ts";
import type { Session } from "./session.ts";
import type { ToolOutcome } from "./tools/tool.ts";

const NOT_RUN = "The call was interrupted before it started, and did not run.";
const CUT_SHORT = "The call was interrupted before it finished.";
const LOST_TO_RESTART =
  "The call was interrupted by a restart of fabro. It may have done some or all of its work; check before you repeat it.";

/**
 * Gives every call exactly one result, whatever `round` does.
 * Calls run at the same time, except that each waits for the file writes before it, which it may well depend on.
 */
export async function runToolCalls(session: Session, calls: readonly ToolCall[], round: AbortSignal): Promise<void> {
  let earlierWrites: Promise<unknown> = Promise.resolve();
  const earlierFileCalls: Promise<void>[] = [];
  const running = calls.map((call) => {
    const effect = session.tools.find(({ name }) => name === call.name)?.effect;
    // A write also waits for the reads before it, which are what allow it.
    const turn = effect === "write" ? Promise.all(earlierFileCalls) : earlierWrites;
    const done = turn.then(() => answerCall(session, call, round));
    if (effect !== "process") earlierFileCalls.push(done);
    if (effect === "write") earlierWrites = done;
    return done;
  });
  await Promise.all(running);
}

async function answerCall(session: Session, call: ToolCall, round: AbortSignal): Promise<void> {
  const { reporter, conversation, visit } = session;
  const scope = { tool_call_id: call.id, actor: agentActor(session) };
  const reference = { tool_name: call.name, tool_call_id: call.id, visit };
  const emitStart = (process?: ProcessId): void =>
    reporter.emit({
      ...scope,
      event: "agent.tool.started",
      properties: { ...reference, arguments: call.arguments, ...process },
    });
  const announce = (process?: ProcessId): Promise<void> => {
    emitStart(process);
    return reporter.synced();
  };

  const outcome: ToolOutcome = conversation.startedCalls.has(call.id)
    ? { output: LOST_TO_RESTART, isError: true }
    : await execute(session, call, round, announce).catch((error: unknown) => ({
        output: round.aborted ? CUT_SHORT : messageOf(error),
        isError: true,
      }));

  if (!conversation.startedCalls.has(call.id)) emitStart();
  const { output, isError = false, filesRead, fileWritten } = outcome;
  reporter.emit({
    ...scope,
    event: "agent.tool.completed",
    properties: { ...reference, output, is_error: isError, files_read: filesRead, file_written: fileWritten },
  });
}

async function execute(
  { tools, workplace, conversation, reporter }: Session,
  call: ToolCall,
  round: AbortSignal,
  announce: (process?: ProcessId) => Promise<void>,
): Promise<ToolOutcome> {
  if (round.aborted) return { output: NOT_RUN, isError: true };
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool)
    throw new Error(
      `There is no tool "${call.name}". The tools are: ${tools.map(({ name }) => name).join(", ") || "none"}.`,
    );
  if (typeof call.arguments === "string") {
    throw new Error(`The arguments were not a whole JSON object, so nothing ran: ${excerpt(call.arguments, 200)}`);
  }
  // Some models write null for a parameter that they mean to leave out.
  const given = Object.entries(call.arguments ?? {}).filter(([, value]) => value !== null);
  const expanded = given.map(([name, value]) => [
    name,
    name.endsWith("path") && typeof value === "string"
      ? value.replace(/^~(?=\/|$)/, () => workplace.home ?? "~")
      : value,
  ]);
  const args = tool.parameters.safeParse(Object.fromEntries(expanded));
  if (!args.success) throw new Error(`Bad arguments for ${tool.name}: ${describeIssues(args.error.issues)}`);

  if (tool.effect !== "process") await announce();
  if (round.aborted) return { output: NOT_RUN, isError: true };
  return tool.run(args.data, {
    ...workplace,
    signal: round,
    filesSeen: conversation.filesSeen,
    announce,
    onOutput: (delta) =>
      reporter.live({
        event: "agent.tool.output.delta",
        tool_call_id: call.id,
        properties: { tool_call_id: call.id, delta },
      }),
  });
}

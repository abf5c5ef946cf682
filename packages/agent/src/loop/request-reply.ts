import { callsIn, type Reply, textIn } from "@fabro/models/client";
import type { ReplyPart } from "@fabro/protocol";
import { tokensUsed } from "../conversation/compaction.ts";
import type { Session } from "../session.ts";
import { agentActor, askModel, billOf, offeredTools } from "./ask-model.ts";
import { hasImages, turnsWithImages } from "./request-images.ts";
import { hasCallAsText } from "./text-calls.ts";

export const MAX_SHOWN_SECRET_PREFIX = 4;
const WARNINGS: Partial<Record<Reply["stopReason"], string>> = {
  length: "The reply was cut off at the token limit.",
  refusal: "The model declined to continue.",
  incomplete: "The reply ended for an unknown reason, or had a tool call that could not be parsed.",
};

/** One attempt at the next reply, which is streamed to watchers and journaled once it is whole. */
export async function requestReply(session: Session, round: AbortSignal): Promise<void> {
  const { system, conversation, maxTokens, effort, reporter, toolEnvironment } = session;
  const redacting = {
    text: toolEnvironment.redactor.stream(MAX_SHOWN_SECRET_PREFIX),
    reasoning: toolEnvironment.redactor.stream(MAX_SHOWN_SECRET_PREFIX),
  };
  const show = (kind: "text" | "reasoning", delta: string): void => {
    if (delta !== "" && !round.aborted) reporter.live({ event: `agent.${kind}.delta`, properties: { delta } });
  };
  const request = {
    system: [system, session.serverInstructions?.()].filter(Boolean).join("\n\n"),
    turns: hasImages(session) ? await turnsWithImages(session, round) : conversation.turns,
    tools: offeredTools(session),
    maxTokens,
    effort,
  };
  const reply = await askModel(
    session,
    { ...request, onDelta: (kind, delta) => show(kind, redacting[kind].push(delta)) },
    round,
    conversation.contextTokens > 0 ? { total: tokensUsed(conversation), cached: conversation.cachedTokens } : undefined,
  ).catch((error: unknown) => {
    reporter.live({ event: "agent.output.replace", properties: { text: "" } });
    throw error;
  });
  for (const kind of ["reasoning", "text"] as const) show(kind, redacting[kind].flush());
  await record(session, reply);
}

/** Some servers give every call of a reply the same id, and each needs a result of its own. */
function withDistinctIds(parts: readonly ReplyPart[]): ReplyPart[] {
  const seen = new Set<string>();
  return parts.map((part, index) => {
    if (part.type !== "tool_call") return part;
    const id = part.id === "" || seen.has(part.id) ? `${part.id || "call"}_${index}` : part.id;
    seen.add(id);
    return { ...part, id };
  });
}

function stopReasonOf({ tools }: Session, { stopReason, parts }: Reply): Reply["stopReason"] {
  if (callsIn(parts).length > 0) return stopReason === "incomplete" ? "tool_calls" : stopReason;
  const names = tools.map(({ name }) => name);
  const lacksCall = stopReason === "tool_calls" || (stopReason === "stop" && hasCallAsText(textIn(parts), names));
  return lacksCall ? "incomplete" : stopReason;
}

async function record(session: Session, reply: Reply): Promise<void> {
  const { reporter, visit } = session;
  const content = withDistinctIds(reply.parts);
  const calls = callsIn(content);
  const stop_reason = stopReasonOf(session, reply);
  const said = { text: textIn(content), content, stop_reason, tool_call_count: calls.length };
  reporter.emit({
    event: "agent.message",
    actor: agentActor(session),
    properties: { ...said, ...(await billOf(session, reply)), visit },
  });
  const message = WARNINGS[stop_reason];
  if (message) reporter.emit({ event: "agent.warning", properties: { kind: stop_reason, message, visit } });
}

import type { ReplyPart } from "@fabro/protocol/shapes";
import { agentActor, askModel, billOf, currentModel } from "./ask-model.ts";
import type { Reply } from "./models/model.ts";
import type { Session } from "./session.ts";
import { definitionsFor } from "./tools/tool.ts";
import { callsIn, textIn } from "./turns.ts";

export const SHOWN_START_OF_SECRET = 4;
const WARNINGS: Partial<Record<Reply["stopReason"], string>> = {
  length: "The reply was cut off at the token limit.",
  refusal: "The model declined to go on.",
};

/** One attempt at the next reply, which is streamed to watchers and journaled once it is whole. */
export async function requestReply(session: Session, round: AbortSignal): Promise<void> {
  const { system, conversation, tools, maxTokens, effort, reporter, workplace } = session;
  const redacting = {
    text: workplace.redactor.stream(SHOWN_START_OF_SECRET),
    reasoning: workplace.redactor.stream(SHOWN_START_OF_SECRET),
  };
  const show = (kind: "text" | "reasoning", delta: string): void => {
    if (delta !== "" && !round.aborted) reporter.live({ event: `agent.${kind}.delta`, properties: { delta } });
  };
  const request = {
    system,
    turns: conversation.turns,
    tools: definitionsFor(tools, currentModel(session).model),
    maxTokens,
    effort,
  };
  const reply = await askModel(
    session,
    { ...request, onDelta: (kind, delta) => show(kind, redacting[kind].push(delta)) },
    round,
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

async function record(session: Session, reply: Reply): Promise<void> {
  const { reporter, visit } = session;
  const content = withDistinctIds(reply.parts);
  const calls = callsIn(content);
  const said = { text: textIn(content), content, stop_reason: reply.stopReason, tool_call_count: calls.length };
  reporter.emit({
    event: "agent.message",
    actor: agentActor(session),
    properties: { ...said, ...(await billOf(session, reply)), visit },
  });
  for (const call of calls) {
    if (JSON.stringify(session.workplace.redactor.value(call.arguments)) === JSON.stringify(call.arguments)) continue;
    const message = `A ${call.name} call held the value of a credential variable, and runs with REDACTED in its place. If that value is an ordinary word, unset the variable.`;
    reporter.emit({ event: "agent.warning", properties: { kind: "redacted_call", message, visit } });
  }
  const message = WARNINGS[reply.stopReason];
  if (message) reporter.emit({ event: "agent.warning", properties: { kind: reply.stopReason, message, visit } });
}

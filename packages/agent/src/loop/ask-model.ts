import type { ModelChoice } from "@fabro/models";
import {
  ModelError,
  type ModelRequest,
  type Reply,
  type ReplyProgress,
  type ToolDefinition,
} from "@fabro/models/client";
import type { Actor, Tokens } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import type { Session } from "../session.ts";
import { definitionsFor } from "../tools/tool.ts";
import { type Bill, billFor, type ExpectedInput, estimateInput, estimateUsage, hasInput } from "./usage.ts";

export function currentModel({ conversation, chain }: Session): ModelChoice {
  return conversation.retryState.fallback ?? chain[0];
}

export function offeredTools(session: Session): ToolDefinition[] {
  return definitionsFor(session.tools, session.models.vendorOf(currentModel(session)));
}

export function agentActor(session: Session): Actor {
  return {
    kind: "agent",
    session_id: session.id,
    parent_session_id: session.parentId,
    model: currentModel(session).model,
  };
}

/**
 * Sends one request. Rejects with a ModelError, or at once with `round`'s reason, after journaling the cost so far.
 * On success, the caller journals the cost.
 */
export async function askModel(
  session: Session,
  request: Pick<ModelRequest, "system" | "turns" | "tools"> &
    Partial<Pick<ModelRequest, "effort" | "maxTokens" | "onDelta">>,
  round: AbortSignal,
  expected?: ExpectedInput,
): Promise<Reply> {
  const { models, reporter, reached, visit } = session;
  const choice = currentModel(session);
  const progress: ReplyProgress = { characters: 0 };
  let input: Tokens | undefined;
  const onSend = (tokens: number): void => {
    if (input) return;
    input = estimateInput(tokens, expected);
    reporter.emit({ event: "agent.llm.started", properties: { ...choice, estimated_input: input, visit } });
  };
  const onResponse = (origin: string): void => {
    if (round.aborted) return;
    if (!reached.has(origin)) reporter.emit({ event: "agent.llm.connected", properties: { origin, visit } });
    // Load the prices while the reply streams.
    models.factsOf(choice).catch(() => {});
  };
  const replying = models.open(choice).then((model) => {
    round.throwIfAborted();
    const watchers = { onSend, onResponse, progress };
    return model.reply({ onDelta: () => {}, ...request, cacheKey: session.id, signal: round, ...watchers });
  });
  try {
    // An interrupt does not wait for the provider's client to load.
    const reply = await untilAborted(replying, round);
    // If the provider reports no usage, estimate it.
    return input && !hasInput(reply.tokens) ? { ...reply, tokens: estimateUsage(input, progress) } : reply;
  } catch (error) {
    if (!input) throw error;
    const hasBegun = progress.tokens !== undefined || progress.characters > 0;
    if (hasBegun || !(error instanceof ModelError) || error.wasAccepted) {
      const bill = await billFor(models, choice, estimateUsage(input, progress));
      reporter.emit({ event: "agent.usage", properties: { ...bill, visit } });
    } else reporter.emit({ event: "agent.llm.rejected", properties: { visit } });
    throw error;
  }
}

export function billOf(session: Session, { tokens, usdNanos }: Reply): Promise<Bill> {
  return billFor(session.models, currentModel(session), tokens, usdNanos);
}

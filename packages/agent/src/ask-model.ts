import { billed } from "@fabro/protocol/billing";
import type { PropertiesOf } from "@fabro/protocol/events";
import type { ModelChoice } from "@fabro/protocol/models";
import type { Actor } from "@fabro/protocol/shapes";
import { untilAborted } from "./abort.ts";
import type { ModelRequest, Reply } from "./models/model.ts";
import type { Session } from "./session.ts";

export function currentModel({ conversation, chain }: Session): ModelChoice {
  return conversation.trouble.fallback ?? chain[0];
}

export function agentActor(session: Session): Actor {
  return {
    kind: "agent",
    session_id: session.id,
    parent_session_id: session.parentId,
    model: currentModel(session).model,
  };
}

/** One request. Rejects with a ModelError, or at once with the reason of `round`. */
export function askModel(
  session: Session,
  request: Pick<ModelRequest, "system" | "turns" | "tools"> &
    Partial<Pick<ModelRequest, "effort" | "maxTokens" | "onDelta">>,
  round: AbortSignal,
): Promise<Reply> {
  const { models, reporter, reached, visit } = session;
  const choice = currentModel(session);
  const onResponse = (origin: string): void => {
    if (round.aborted) return;
    if (!reached.has(origin)) reporter.emit({ event: "agent.llm.connected", properties: { origin, visit } });
    // The prices load while the model speaks.
    models.factsOf(choice).catch(() => {});
  };
  const replying = models.open(choice).then((model) => {
    round.throwIfAborted();
    return model.reply({ onDelta: () => {}, ...request, cacheKey: session.id, signal: round, onResponse });
  });
  // An interrupt does not wait for the provider's client to load.
  return untilAborted(replying, round);
}

type Bill = Pick<PropertiesOf<"agent.message">, "model" | "provider" | "billing" | "cost_usd_nanos">;

export async function billOf(session: Session, { tokens, usdNanos }: Reply): Promise<Bill> {
  const choice = currentModel(session);
  const { costOf } = await session.models.factsOf(choice);
  // A provider that reports no usage has not worked for free.
  const isCounted = tokens.total_tokens > 0 || session.models.isFree(choice);
  return { ...choice, ...billed(tokens, usdNanos ?? (isCounted ? costOf(tokens) : undefined)) };
}

import type { ModelChoice } from "@fabro/models";
import type { EventDraft } from "@fabro/protocol";

/** Failed attempts at the next reply. It is part of the fold, so that a relaunch resets no count or delay. */
export interface RetryState {
  /** Retries of the current model. */
  retries: number;
  /** When to send the next request, in milliseconds since the epoch. */
  nextTryAt: number;
  outage: { waits: number; waitedMs: number } | undefined;
  /** The fallback model in use. It stays until the stage ends, or until every model has failed. */
  fallback: ModelChoice | undefined;
  /** An earlier model in the chain was dropped only because of an outage, so it is worth waiting for. */
  earlierModelMayRecover: boolean;
  /** The current model has replied since the stage began or was resumed. */
  hasReplied: boolean;
  /** Reminders sent since the last complete, non-empty reply. */
  reminders: number;
  /** Times the provider has found the request too long. */
  overflows: number;
  isCompacting: boolean;
  /** An interrupt has not reached the model yet, so no compaction may delay the next request. */
  isUrgent: boolean;
}

const CLEAR = { retries: 0, nextTryAt: 0, outage: undefined, isCompacting: false };

export function initialRetryState(): RetryState {
  return {
    ...CLEAR,
    fallback: undefined,
    earlierModelMayRecover: false,
    hasReplied: false,
    reminders: 0,
    overflows: 0,
    isUrgent: false,
  };
}

export function applyToRetryState(retryState: RetryState, event: EventDraft & { ts: string }): void {
  switch (event.event) {
    case "agent.llm.retry":
      retryState.retries++;
      retryState.nextTryAt = Date.parse(event.ts) + event.properties.delay_secs * 1000;
      return;
    case "agent.llm.waiting": {
      const { waits = 0, waitedMs = 0 } = retryState.outage ?? {};
      retryState.outage = { waits: waits + 1, waitedMs: waitedMs + event.properties.delay_secs * 1000 };
      retryState.nextTryAt = Date.parse(event.properties.next_try_at);
      retryState.fallback = undefined;
      retryState.earlierModelMayRecover = false;
      return;
    }
    case "agent.failover":
      retryState.fallback = { provider: event.properties.to_provider, model: event.properties.to_model };
      retryState.retries = retryState.reminders = retryState.nextTryAt = 0;
      retryState.earlierModelMayRecover ||= event.properties.is_outage === true;
      retryState.hasReplied = false;
      return;
    case "agent.steering.injected":
      if (event.properties.kind !== "interrupt") return;
      // An interrupt ends the wait early, so refund the time not waited and the retry that it forces.
      if (retryState.outage) retryState.outage.waitedMs -= Math.max(0, retryState.nextTryAt - Date.parse(event.ts));
      Object.assign(retryState, {
        retries: Math.max(0, retryState.retries - 1),
        nextTryAt: 0,
        isCompacting: false,
        isUrgent: true,
      });
      return;
    case "agent.reminder":
      retryState.reminders++;
      return;
    case "agent.compaction.started":
      retryState.isCompacting = true;
      if (event.properties.trigger === "context_length") retryState.overflows++;
      return;
    case "agent.compaction.completed":
      Object.assign(retryState, CLEAR);
      return;
    case "agent.message": {
      const { text, tool_call_count, stop_reason } = event.properties;
      Object.assign(retryState, CLEAR, { overflows: 0, isUrgent: false, hasReplied: true });
      const isWhole = stop_reason !== "length" && stop_reason !== "incomplete";
      if (isWhole && (tool_call_count > 0 || text.trim() !== "")) retryState.reminders = 0;
      return;
    }
  }
}

import type { EventDraft } from "@fabro/protocol/events";
import type { ModelChoice } from "@fabro/protocol/models";

/** What has gone wrong on the way to the next reply. It is part of the fold, so that a relaunch resets no count or wait. */
export interface Trouble {
  /** Of the present model. */
  retries: number;
  /** When to ask again, as a time of day. */
  nextTryAt: number;
  outage: { waits: number; waitedMs: number } | undefined;
  /** The model that stands in for the first. It stays until the stage ends, or until all have failed. */
  fallback: ModelChoice | undefined;
  /** A model earlier in the chain was left only for an outage, and so is worth waiting for. */
  mayComeBack: boolean;
  /** The present model has, since the stage began or was resumed. */
  hasReplied: boolean;
  /** Since the last reply that was whole and not empty. */
  reminders: number;
  /** Times the provider has found the request too long. */
  overflows: number;
  isCompacting: boolean;
  /** An interrupt has yet to reach the model, and no compaction may hold it up. */
  isUrgent: boolean;
}

const CLEAR = { retries: 0, nextTryAt: 0, outage: undefined, isCompacting: false };

export function noTrouble(): Trouble {
  return {
    ...CLEAR,
    fallback: undefined,
    mayComeBack: false,
    hasReplied: false,
    reminders: 0,
    overflows: 0,
    isUrgent: false,
  };
}

export function applyToTrouble(trouble: Trouble, event: EventDraft & { ts: string }): void {
  switch (event.event) {
    case "agent.llm.retry":
      trouble.retries++;
      trouble.nextTryAt = Date.parse(event.ts) + event.properties.delay_secs * 1000;
      return;
    case "agent.llm.waiting": {
      const { waits = 0, waitedMs = 0 } = trouble.outage ?? {};
      trouble.outage = { waits: waits + 1, waitedMs: waitedMs + event.properties.delay_secs * 1000 };
      trouble.nextTryAt = Date.parse(event.properties.next_try_at);
      trouble.fallback = undefined;
      trouble.mayComeBack = false;
      return;
    }
    case "agent.failover":
      trouble.fallback = { provider: event.properties.to_provider, model: event.properties.to_model };
      trouble.retries = trouble.reminders = trouble.nextTryAt = 0;
      trouble.mayComeBack ||= event.properties.is_outage === true;
      trouble.hasReplied = false;
      return;
    case "agent.steering.injected":
      if (event.properties.kind !== "interrupt") return;
      // It cuts a wait short, and the attempt that it forces is not the provider's to fail.
      if (trouble.outage) trouble.outage.waitedMs -= Math.max(0, trouble.nextTryAt - Date.parse(event.ts));
      Object.assign(trouble, {
        retries: Math.max(0, trouble.retries - 1),
        nextTryAt: 0,
        isCompacting: false,
        isUrgent: true,
      });
      return;
    case "agent.reminder":
      trouble.reminders++;
      return;
    case "agent.compaction.started":
      trouble.isCompacting = true;
      if (event.properties.trigger === "context_length") trouble.overflows++;
      return;
    case "agent.compaction.completed":
      Object.assign(trouble, CLEAR);
      return;
    case "agent.message": {
      const { text, tool_call_count, stop_reason } = event.properties;
      Object.assign(trouble, CLEAR, { overflows: 0, isUrgent: false, hasReplied: true });
      const isWhole = stop_reason !== "length" && stop_reason !== "incomplete";
      if (isWhole && (tool_call_count > 0 || text.trim() !== "")) trouble.reminders = 0;
      return;
    }
  }
}

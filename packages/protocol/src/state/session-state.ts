import type { AskAvailability, AskSession, SessionDraft, SessionEvent } from "../events/ask-sessions.ts";
import type { EventDraft } from "../events/events.ts";
import { excerpt } from "../text.ts";

export const ASK_UNAVAILABLE_MESSAGES: Record<NonNullable<AskAvailability["unavailable_reason"]>, string> = {
  no_sandbox: "The run's workspace is gone.",
  sandbox_not_ready: "The run has no workspace until it starts.",
  llm_unconfigured:
    "No model has a key. Set one, such as ANTHROPIC_API_KEY, and run fabro ask again, or fabro web in the run's repository.",
};

/** A fold over a session's events. */
export interface SessionState {
  session: AskSession;
  /** By turn: the `seq` of its first event, and of its last once it has ended. */
  turns: Map<string, { first: number; last?: number }>;
  /** The text of each undelivered steer, by steer id. */
  pendingSteers: Map<string, string>;
  steerIds: Set<string>;
  /** The agent's replies in this turn that had no tool calls. */
  answers: string[];
  isMidReply: boolean;
}

export function initialSessionState(event: SessionEvent): SessionState {
  if (event.event !== "run.session.created") throw new Error(`the first event is ${event.event}`);
  const { title = null, model = null, provider = null } = event.properties;
  const times = { created_at: event.ts, updated_at: event.ts, last_seq: event.seq };
  const session: AskSession = {
    id: event.session_id,
    run_id: event.run_id,
    title,
    status: "idle",
    model,
    provider,
    active_turn: null,
    ...times,
  };
  return { session, turns: new Map(), pendingSteers: new Map(), steerIds: new Set(), answers: [], isMidReply: false };
}

export function endsTurn({ event }: SessionDraft): boolean {
  return /^run\.session\.turn\.(?:succeeded|failed|interrupted)$/.test(event);
}

export function applyToSession(state: SessionState, event: SessionEvent): void {
  const { session } = state;
  session.last_seq = event.seq;
  session.updated_at = event.ts;
  if (endsTurn(event)) {
    const turn = state.turns.get(session.active_turn?.id ?? "");
    if (turn) turn.last = event.seq;
    session.status = event.event === "run.session.turn.failed" ? "failed" : "idle";
    session.active_turn = null;
    state.isMidReply = false;
  }
  switch (event.event) {
    case "run.session.turn.started": {
      const { turn_id: id, input } = event.properties;
      session.status = "running";
      session.active_turn = { id, started_at: event.ts, input };
      session.title ??= excerpt(input, 80);
      state.turns.set(id, { first: event.seq });
      state.answers = [];
      return;
    }
    case "run.session.steer":
      state.pendingSteers.set(event.properties.steer_id, event.properties.text);
      state.steerIds.add(event.properties.steer_id);
      return;
    case "run.session.user_message":
      return void state.pendingSteers.delete(event.properties.steer_id ?? "");
    case "run.session.assistant_delta":
    case "run.session.assistant_discarded":
      state.isMidReply = event.event === "run.session.assistant_delta";
      return;
    case "run.session.assistant_message":
      state.isMidReply = false;
      if (event.properties.tool_call_count === 0) state.answers.push(event.properties.text);
      return;
  }
}

/** How an event of the agent is kept in a session. `agentDraftOf` is its inverse. */
export function sessionDraftOf(draft: EventDraft, turn_id: string): SessionDraft {
  switch (draft.event) {
    case "agent.message": {
      const { billing: usage, ...rest } = draft.properties;
      return { event: "run.session.assistant_message", properties: { ...rest, usage, turn_id } };
    }
    case "agent.tool.started":
      return { event: "run.session.tool_call.started", properties: { ...draft.properties, turn_id } };
    case "agent.tool.completed":
      return { event: "run.session.tool_call.completed", properties: { ...draft.properties, turn_id } };
    case "agent.steering.injected":
      return {
        event: "run.session.user_message",
        properties: { text: draft.properties.text, steer_id: draft.properties.steer_id, turn_id },
      };
    default:
      return {
        event: "run.session.agent_event",
        properties: { event: draft.event, properties: draft.properties, turn_id },
      };
  }
}

export function agentDraftOf({ event, properties }: SessionDraft): EventDraft | undefined {
  switch (event) {
    case "run.session.assistant_message":
      return { event: "agent.message", properties: { ...properties, billing: properties.usage } };
    case "run.session.tool_call.started":
      return { event: "agent.tool.started", properties };
    case "run.session.tool_call.completed":
      return { event: "agent.tool.completed", properties };
    case "run.session.user_message": {
      const { text, steer_id } = properties;
      return steer_id === undefined
        ? { event: "agent.input", properties: { text, visit: 1 } }
        : { event: "agent.steering.injected", properties: { text, steer_id, kind: "append", visit: 1 } };
    }
    case "run.session.agent_event":
      return { event: properties.event, properties: properties.properties } as EventDraft;
    default:
      return undefined;
  }
}

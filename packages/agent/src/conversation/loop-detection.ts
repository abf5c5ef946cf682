import { callsIn } from "@fabro/models/client";
import type { EventDraft } from "@fabro/protocol";

const WINDOW = 10;
const MAX_CYCLE_LENGTH = 5;
const MAX_CUT_OFF = 3;
/** With the retry delays, this many broken replies take most of an hour. */
const MAX_BROKEN_REPLIES = 20;

interface Round {
  calls: string;
  isCutOff: boolean;
  /** By call id. */
  outputs: Map<string, string>;
  hasSuccess: boolean;
}

/** The recent history in which loops are detected. It is part of the conversation's fold. */
export interface LoopState {
  /** The latest rounds with tool calls, since the last input, steer, reminder about a loop, or pause for one. */
  rounds: Round[];
  /** How many loop reminders were sent in close succession. */
  reminders: number;
  roundsSinceReminder: number;
  /** Replies in a row that began, and so were paid for, but never ended. */
  brokenReplies: number;
}

export interface Loop {
  /** Completes "The agent …". */
  reason: string;
  /** What to tell the model. Absent once the reminders are used up, and the run should pause. */
  reminder?: string;
}

const REPEATING = `Your last ${WINDOW} rounds have repeated the same tool calls with the same arguments. Unless you are waiting for something to change, try another approach, or say what blocks you.`;
const FAILING = `Every tool call of your last ${WINDOW} rounds has failed. Find the cause and try another approach, or say what blocks you.`;

export function initialLoopState(): LoopState {
  return { rounds: [], reminders: 0, roundsSinceReminder: 0, brokenReplies: 0 };
}

export function applyToLoops(state: LoopState, event: EventDraft): void {
  switch (event.event) {
    case "agent.input":
    case "agent.steering.injected":
    case "agent.loop.persisted":
      Object.assign(state, initialLoopState());
      return;
    case "agent.loop.detected":
      Object.assign(state, initialLoopState(), { reminders: state.reminders + 1 });
      return;
    case "agent.usage":
      if (event.properties.billing.output_tokens > 0) state.brokenReplies++;
      return;
    case "agent.message": {
      state.brokenReplies = 0;
      const { content, stop_reason, tool_call_count } = event.properties;
      if (tool_call_count === 0) return;
      const calls = JSON.stringify(callsIn(content).map((call) => [call.name, call.arguments]));
      const round = { calls, isCutOff: stop_reason === "length", outputs: new Map(), hasSuccess: false };
      state.rounds = [...state.rounds, round].slice(-WINDOW);
      if (++state.roundsSinceReminder > 2 * WINDOW) state.reminders = 0;
      return;
    }
    case "agent.tool.completed": {
      const round = state.rounds.at(-1);
      round?.outputs.set(event.properties.tool_call_id, event.properties.output);
      if (round && !event.properties.is_error) round.hasSuccess = true;
      return;
    }
  }
}

/** Repeated calls count as polling if they sleep (`gh pr checks` fails while pending), or succeed with new output. */
function isPolling(rounds: readonly Round[], period: number): boolean {
  const outputs = new Set(rounds.map(({ outputs }) => [...outputs.values()].sort().join()));
  return (
    rounds.some(({ calls }) => /\bsleep \d/.test(calls)) ||
    (outputs.size > period && rounds.every(({ hasSuccess }) => hasSuccess))
  );
}

export function loopIn({ rounds, reminders, brokenReplies }: LoopState): Loop | undefined {
  if (brokenReplies >= MAX_BROKEN_REPLIES) return { reason: "keeps paying for replies that break off" };
  // No reminder is needed: the error result of each cut-off call has already told the model what to do.
  if (rounds.filter(({ isCutOff, hasSuccess }) => isCutOff && !hasSuccess).length > MAX_CUT_OFF)
    return { reason: "keeps writing tool calls that are cut off at the token limit" };
  if (rounds.length < WINDOW) return undefined;
  const loop = (reason: string, reminder: string, maxReminders: number): Loop => ({
    reason,
    reminder: reminders < maxReminders ? reminder : undefined,
  });
  const period = Array.from({ length: MAX_CYCLE_LENGTH }, (_, index) => index + 1).find((length) =>
    rounds.every(({ calls }, index) => index < length || calls === rounds[index - length]?.calls),
  );
  if (period) return loop("keeps repeating the same tool calls", REPEATING, isPolling(rounds, period) ? 9 : 1);
  return rounds.some(({ hasSuccess }) => hasSuccess)
    ? undefined
    : loop("keeps making tool calls that fail", FAILING, 2);
}

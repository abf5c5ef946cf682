import type { ReasoningEffort } from "@fabro/protocol/agent-settings";
import type { ModelChoice } from "@fabro/protocol/models";
import type { Reporter } from "@fabro/protocol/reporter";
import type { ToolCall } from "@fabro/protocol/shapes";
import type { Conversation } from "./conversation.ts";
import type { Models } from "./models/models.ts";
import type { Tool, Workplace } from "./tools/tool.ts";
import type { ToolResult } from "./turns.ts";

/** How an agent waits without being taken for stuck, or for busy when the run is to pause. */
export interface Holding {
  /** Resolves at once unless the run is paused or this stage is held. With a purpose, also waits while a cap is passed. */
  whileHeld(signal: AbortSignal, purpose?: "to spend"): Promise<void>;
  /** Counts the agent as at rest until `waiting` settles. */
  resting<Result>(waiting: Promise<Result>): Promise<Result>;
}

/** One stage's connection to the steering hub. Taking a steer emits the event that puts it in the conversation. */
export interface SteerSource extends Holding {
  /** Aborted by an interrupt. The next `take` then replaces it. */
  roundSignal(): AbortSignal;
  /** Takes what is owed, apart from follow-ups. */
  take(): void;
  /** For an agent that would finish: takes what is owed, else the follow-ups, else detaches, all in one synchronous step. */
  takeOrDetach(): "took" | "detached";
}

/** What a stage's own agent has, and a sub-agent has not. */
export interface StageSteers extends SteerSource {
  /** Resolves once `take` would take something. */
  whenOwed(signal: AbortSignal): Promise<unknown>;
  holdingFor(subAgentId: string): Holding;
}

/** Permissions and hooks. Each may be asked again about the same call after a relaunch, and then only recalls. */
export interface ToolGuard {
  /** Why the call may not run, if it may not. */
  refusal(session: Session, call: ToolCall, tool: Tool, signal: AbortSignal): Promise<string | undefined>;
  report(session: Session, call: ToolCall, result: ToolResult, signal: AbortSignal): Promise<void>;
}

/** All that the loop is handed. `conversation` must be the fold of the events that `reporter` is given. */
export interface Session {
  id: string;
  parentId?: string;
  visit: number;
  models: Models;
  /** Its model, and then the fallbacks. */
  chain: readonly [ModelChoice, ...ModelChoice[]];
  /** The addresses that have ever answered this run: a fold too. */
  reached: ReadonlySet<string>;
  maxTokens?: number;
  effort?: ReasoningEffort;
  /** It stops once the conversation has this many replies. */
  lastReply?: number;
  system: string;
  tools: readonly Tool[];
  guard?: ToolGuard;
  workplace: Workplace;
  conversation: Conversation;
  reporter: Reporter;
  steers: SteerSource;
  /** Ends the session. */
  signal: AbortSignal;
}

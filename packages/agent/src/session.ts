import type { ModelChoice } from "@fabro/models";
import type { Models, ToolResult } from "@fabro/models/client";
import type { PropertiesOf, ReasoningEffort, Reporter, Steer, Tokens, ToolCall } from "@fabro/protocol";
import type { Conversation } from "./conversation/conversation.ts";
import type { Tool, ToolEnvironment } from "./tools/tool.ts";

/** How an agent waits without being taken for stuck, or for busy when the run is to pause. */
export interface HoldPort {
  /** Resolves at once unless the run is paused or this stage is held. With a purpose, also waits while a cap is passed. */
  whileHeld(signal: AbortSignal, purpose?: "to spend"): Promise<void>;
  /** Counts the agent as at rest until `waiting` settles. */
  whileIdle<Result>(waiting: Promise<Result>): Promise<Result>;
}

/** One stage's connection to the steering hub. Taking a steer emits the event that puts it in the conversation. */
export interface SteerSource extends HoldPort {
  /** Aborted by an interrupt. The next `take` then replaces it. */
  roundSignal(): AbortSignal;
  /** Takes what is owed, apart from follow-ups. */
  take(): void;
  /** For an agent that would finish: takes what is owed, else the follow-ups, else detaches, all in one synchronous step. */
  takeOrDetach(): "took" | "detached";
}

export type Via = NonNullable<PropertiesOf<"agent.steering.injected">["via"]>;

/** Delivery in two steps, for an agent whose history is its own. */
export interface SteerDelivery {
  /** Whether `offer` would give anything. */
  hasOffer(withFollowUps: boolean): boolean;
  /** What is owed, or failing that the follow-ups. They stay owed, but cannot be withdrawn or offered again. */
  offer(withFollowUps: boolean): Steer[];
  /** The agent has proved that it has them. */
  confirm(steers: readonly Steer[], via: Via): void;
  /** Takes back what was offered and not confirmed. */
  reclaim(): void;
  /** Whether `whileHeld` would wait before spending, once this much more is billed. */
  wouldHold(unbilled: { tokens: Tokens; usdNanos?: number }): boolean;
  /** Calls `listener` whenever any of this may have changed, until `signal` aborts. */
  watch(listener: () => void, signal: AbortSignal): void;
}

/** What a stage's own agent has, and a sub-agent has not. */
export interface StageSteers extends SteerSource, SteerDelivery {
  /** Resolves once `take` would take something. */
  whenOwed(signal: AbortSignal): Promise<unknown>;
  holdingFor(subAgentId: string): HoldPort;
}

export type Caller = Pick<Session, "id" | "parentId" | "conversation" | "steers">;
/** `nativeName` is what an external agent calls the tool. */
export type GuardedCall = ToolCall & { nativeName?: string };

/** Permissions and hooks. Each may be asked again about the same call after a relaunch, and then only recalls. */
export interface ToolGuard {
  /** Why the call may not run, if it may not. */
  refusal(
    session: Caller,
    call: GuardedCall,
    tool: Pick<Tool, "effect">,
    signal: AbortSignal,
  ): Promise<string | undefined>;
  report(session: Caller, call: GuardedCall, result: ToolResult, signal: AbortSignal): Promise<void>;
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
  toolEnvironment: ToolEnvironment;
  conversation: Conversation;
  reporter: Reporter;
  steers: SteerSource;
  /** Ends the session. */
  signal: AbortSignal;
}

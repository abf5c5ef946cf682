import type { ModelChoice } from "@fabro/models";
import type { Models, ToolResult } from "@fabro/models/client";
import type { PropertiesOf, ReasoningEffort, Reporter, Steer, Tokens, ToolCall } from "@fabro/protocol";
import type { InstructionPlace } from "@fabro/system";
import type { Conversation } from "./conversation/conversation.ts";
import type { Tool, ToolEnvironment } from "./tools/tool.ts";

/** Lets an agent wait without looking stalled to the watchdog, or busy to a pending pause. */
export interface HoldPort {
  /** Waits while the run is paused or this stage is held. With "to spend", also waits while a cap is exceeded. */
  whileHeld(signal: AbortSignal, purpose?: "to spend"): Promise<void>;
  /** Counts the agent as idle until `waiting` settles. */
  whileIdle<Result>(waiting: Promise<Result>): Promise<Result>;
}

/** One stage's connection to the steering hub. Taking a steer emits the event that puts it in the conversation. */
export interface SteerSource extends HoldPort {
  /** Aborted by an interrupt. The next `take` then replaces it. */
  roundSignal(): AbortSignal;
  /** Takes the pending steers, apart from follow-ups. */
  take(): void;
  /** When the agent is done: takes the pending steers, else the follow-ups, else detaches, in one synchronous step. */
  takeOrDetach(): "took" | "detached";
}

export type Via = NonNullable<PropertiesOf<"agent.steering.injected">["via"]>;

/** Two-step delivery (offer, then confirm), for an external agent, which keeps its own history. */
export interface SteerDelivery {
  /** Whether `offer` would give anything. */
  hasOffer(withFollowUps: boolean): boolean;
  /** The pending steers, or else the follow-ups. They stay pending, but cannot be withdrawn or offered again. */
  offer(withFollowUps: boolean): Steer[];
  /** Marks offered steers as delivered, once the agent has shown that it received them. */
  confirm(steers: readonly Steer[], via: Via): void;
  /** Takes back what was offered and not confirmed. */
  reclaim(): void;
  /** Whether `whileHeld` would wait before spending, once this much more is billed. */
  wouldHold(unbilled: { tokens: Tokens; usdNanos?: number }): boolean;
  /** Calls `listener` whenever any of this may have changed, until `signal` aborts. */
  watch(listener: () => void, signal: AbortSignal): void;
}

/** The steering interface of a stage's main agent. A sub-agent gets only a `SteerSource`. */
export interface StageSteers extends SteerSource, SteerDelivery {
  /** Resolves once `take` would take something. */
  whenPending(signal: AbortSignal): Promise<unknown>;
  holdingFor(subAgentId: string): HoldPort;
}

export type Caller = Pick<Session, "id" | "parentId" | "conversation" | "steers">;
/** `nativeName` is what an external agent calls the tool. */
export type GuardedCall = ToolCall & { nativeName?: string };

/** Permissions and hooks. If asked about the same call after a relaunch, each method reuses its earlier result. */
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

export interface AgentQuestion {
  question: string;
  options: { label: string; description?: string }[];
  allowsSeveral?: boolean;
}

/** What the agent is told, and the answer to each of its questions if all were answered. */
export interface Answers {
  output: string;
  answers?: string[];
}

/** Puts an agent's questions to a person, one at a time. After a relaunch it reuses the answers that were given. */
export type AskUser = (
  session: Caller,
  callId: string,
  questions: readonly AgentQuestion[],
  signal: AbortSignal,
) => Promise<Answers>;

/** Some tool calls that may change files. They start once `ready` has resolved. */
export interface Writing {
  ready: Promise<unknown>;
  /**
   * An edit that is made after this resolves does not count as the calls' own. With `isBeforeRequest`, the snapshot
   * lets the model request that follows go first.
   */
  end(options?: { isBeforeRequest?: boolean }): Promise<void>;
}

/** Has the files snapshotted around a step's tool calls, so that the step can be undone. */
export interface StepPort {
  /**
   * `paths` are absolute, and given if the calls write nothing else. `hasBegun` is for a call that did not wait for
   * fabro, and `isBeforeReply` for a program that replies only after its work.
   */
  beginWriting(options?: { paths?: string[]; hasBegun?: boolean; isBeforeReply?: boolean }): Writing;
  isSnapshotPending(): boolean;
  snapshotsTaken(): Promise<void>;
}

/** Everything that the agent loop needs. `conversation` must be the fold of the events sent to `reporter`. */
export interface Session {
  id: string;
  parentId?: string;
  visit: number;
  models: Models;
  /** The chosen model, and then its fallbacks. */
  chain: readonly [ModelChoice, ...ModelChoice[]];
  /** The provider origins that have ever responded in this run, folded from its events. */
  reached: ReadonlySet<string>;
  maxTokens?: number;
  effort?: ReasoningEffort;
  /** The loop stops once the conversation has this many replies. */
  lastReply?: number;
  system: string;
  /** What the MCP servers say of their tools. It follows `system`. */
  serverInstructions?(): string;
  /** Where to look for the instructions of a directory that the agent enters. */
  instructions?: InstructionPlace;
  tools: readonly Tool[];
  guard?: ToolGuard;
  /** Absent if nobody is there to answer. */
  askUser?: AskUser;
  /** Absent if the run has no workspace. */
  steps?: StepPort;
  toolEnvironment: ToolEnvironment;
  conversation: Conversation;
  reporter: Reporter;
  steers: SteerSource;
  /** Ends the session. */
  signal: AbortSignal;
}

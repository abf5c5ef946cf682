import type { Reporter } from "@fabro/protocol/reporter";
import type { Conversation } from "./conversation.ts";
import type { Model } from "./models/model.ts";
import type { Tool, Workplace } from "./tools/tool.ts";

/** One stage's connection to the steering hub. Taking a steer emits the event that puts it in the conversation. */
export interface SteerSource {
  /** Aborted by an interrupt. Each `take` starts a new round and replaces it. */
  roundSignal(): AbortSignal;
  /** Resolves at once unless the run is paused or this stage is held. */
  whileHeld(signal: AbortSignal): Promise<void>;
  /** Takes what is owed, apart from follow-ups. */
  take(): void;
  /** For an agent that would finish: takes what is owed, else the follow-ups, else detaches, all in one synchronous step. */
  takeOrDetach(): "took" | "detached";
}

/** All that the loop is handed. `conversation` must be the fold of the events that `reporter` is given. */
export interface Session {
  id: string;
  visit: number;
  model: Model;
  maxTokens?: number;
  system: string;
  tools: readonly Tool[];
  workplace: Workplace;
  conversation: Conversation;
  reporter: Reporter;
  steers: SteerSource;
  /** Ends the session. */
  signal: AbortSignal;
}

import type { Readable, Writable } from "node:stream";
import type { HoldPort, StageSteers } from "@fabro/agent";
import type { Answer, Question, RemoteReply, RemoteRequest, Scope, Steer, ToolsUser } from "@fabro/protocol";

export interface SteeringPort {
  /** Makes a stage steerable until `detach`. Attaching or detaching twice is harmless. */
  attach(stageId: string): StageSteers;
  detach(stageId: string): void;
  /** Steers delivered earlier that also apply to this attached stage, except those still queued for it. */
  history(stageId: string): (Steer & { givenTo: readonly string[] })[];
  /** Whether the stage is waiting out a pause, a bare interrupt, a question or a provider. */
  isHeld(stageId: string): boolean;
  /** Resolves at once unless the run is paused. */
  whilePaused(signal: AbortSignal): Promise<void>;
  /** Lets a hook's model wait out a pause or a cap on behalf of the stage or sub-agent that fired the hook. */
  holding(stageId?: string, subAgentId?: string): HoldPort;
  isCapReached(): boolean;
}

export interface InterviewPort {
  /** Emits the question, and returns its id. */
  ask(scope: Scope, question: Omit<Question, "question_id">): string;
  /** Resolves when the supervisor has closed the question, which may have been before this worker started. */
  answerTo(questionId: string, signal: AbortSignal): Promise<{ answer: Answer; note?: string }>;
  /** Whether someone gave this answer to any question about this tool. */
  wasAnswered(tool: string, key: string): boolean;
}

/** The pipe to a supervisor that shares no disk with this worker. */
export interface SupervisorPort {
  /** Stands for the user's repository, in every run of it. */
  repositoryKey: string;
  /** Rejects with the supervisor's error, or when the worker stops. */
  ask(request: RemoteRequest): Promise<RemoteReply>;
  sendPack(path: string): Promise<void>;
  /** Where a pack that the supervisor sent is. */
  pathOf(pack: "history" | "objects"): string;
}

/** The tools with which an agent starts runs of its own. */
export interface RunToolsPort {
  open(user: ToolsUser): { stdin: Writable; stdout: Readable };
}

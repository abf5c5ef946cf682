import type { HoldPort, StageSteers } from "@fabro/agent";
import type { Answer, Question, Scope, Steer } from "@fabro/protocol";

export interface SteeringPort {
  /** Opens the window in which a stage can be steered. Attaching or detaching twice is harmless. */
  attach(stageId: string): StageSteers;
  detach(stageId: string): void;
  /** The steers that earlier conversations were given and that concern this attached stage, less those it is owed. */
  history(stageId: string): (Steer & { givenTo: readonly string[] })[];
  /** Whether the stage is waiting out a pause, a bare interrupt, a question or a provider. */
  isHeld(stageId: string): boolean;
  /** Resolves at once unless the run is paused. */
  whilePaused(signal: AbortSignal): Promise<void>;
  /** How a hook's model waits, in the place of the stage or the sub-agent that waits for the hook. */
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

import type { Scope } from "@fabro/protocol/events";
import type { GraphIndex } from "@fabro/protocol/graph";
import type { Reporter } from "@fabro/protocol/reporter";
import type { Environment, Redactor } from "@fabro/protocol/secrets";
import type { GraphNode, RunSpec } from "@fabro/protocol/spec";
import type { InterviewPort, SteeringPort } from "./ports.ts";
import type { Lane, Position, StageProgress } from "./position.ts";

/** All that the engine is handed. `position` must be the fold of the journal and of the events `reporter` is given. */
export interface RunContext {
  runId: string;
  spec: RunSpec;
  graph: GraphIndex;
  env: Environment;
  redactor: Redactor;
  position: Position;
  reporter: Reporter;
  steering: SteeringPort;
  interviewer: InterviewPort;
}

/** One attempt at one stage. */
export interface StageContext {
  run: RunContext;
  lane: Lane;
  node: GraphNode;
  progress: StageProgress;
  scope: Scope;
  /** Adds the stage's scope to what it is given. */
  reporter: Reporter;
  signal: AbortSignal;
}

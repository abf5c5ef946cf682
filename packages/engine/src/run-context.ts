import type { Environment, Failure, GraphNode, Redactor, Reporter, RunSpec, Scope } from "@fabro/protocol";
import { type GraphIndex, labelOf } from "@fabro/protocol";
import type { InterviewPort, SteeringPort } from "./ports.ts";
import type { EngineState } from "./state/engine-state.ts";
import type { Lane, StageProgress } from "./state/lane.ts";
import type { BackgroundCopies } from "./workspace/background-copies.ts";

export type Ending =
  | { at: "end"; skippedGates?: string[] }
  /** `isError`: it is no verdict on the work. */
  | { at: "failure"; failure: Failure; isError: boolean };

/** All that the engine is handed. `state` must be the fold of the journal and of the events `reporter` is given. */
export interface RunContext {
  runId: string;
  runDirectory: string;
  spec: RunSpec;
  graph: GraphIndex;
  env: Environment;
  redactor: Redactor;
  state: EngineState;
  reporter: Reporter;
  steering: SteeringPort;
  interviewer: InterviewPort;
  copies: BackgroundCopies;
  /** For the stages that have lanes inside them. */
  walk(lane: Lane, signal: AbortSignal): Promise<Ending>;
}

export function scopeOf(lane: Lane, node: GraphNode, stageId: string): Scope {
  return { ...lane.scope, node_id: node.id, node_label: labelOf(node), stage_id: stageId };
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

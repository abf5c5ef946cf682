import type { Scope } from "@fabro/protocol/events";
import { type GraphIndex, labelOf } from "@fabro/protocol/graph";
import type { Reporter } from "@fabro/protocol/reporter";
import type { Environment, Redactor } from "@fabro/protocol/secrets";
import type { Failure } from "@fabro/protocol/shapes";
import type { GraphNode, RunSpec } from "@fabro/protocol/spec";
import type { BackgroundCopies } from "./background-copies.ts";
import type { Lane, StageProgress } from "./lane.ts";
import type { InterviewPort, SteeringPort } from "./ports.ts";
import type { Position } from "./position.ts";

export type Ending =
  | { at: "end"; skippedGates?: string[] }
  /** `isError`: it is no verdict on the work. */
  | { at: "failure"; failure: Failure; isError: boolean };

/** All that the engine is handed. `position` must be the fold of the journal and of the events `reporter` is given. */
export interface RunContext {
  runId: string;
  runDirectory: string;
  spec: RunSpec;
  graph: GraphIndex;
  env: Environment;
  redactor: Redactor;
  position: Position;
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

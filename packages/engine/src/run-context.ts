import type {
  Environment,
  Failure,
  GraphIndex,
  GraphNode,
  Redactor,
  Reporter,
  RunSpec,
  RunState,
  Scope,
} from "@fabro/protocol";
import { labelOf } from "@fabro/protocol";
import type { InterviewPort, RunToolsPort, SteeringPort } from "./ports.ts";
import type { EngineState } from "./state/engine-state.ts";
import type { Lane, StageProgress } from "./state/lane.ts";
import type { StepRecorder } from "./undo/step-recorder.ts";
import type { BackgroundCopies } from "./workspace/background-copies.ts";
import type { RemoteDisk } from "./workspace/remote-disk.ts";

export type Ending =
  | { at: "end"; skippedGates?: string[] }
  /** `isError`: an error, such as a provider's, stopped the lane. The work itself did not fail. */
  | { at: "failure"; failure: Failure; isError: boolean };

/** The engine's dependencies. `state` must be the fold of the journal and of every event sent to `reporter`. */
export interface RunContext {
  runId: string;
  runDirectory: string;
  spec: RunSpec;
  graph: GraphIndex;
  env: Environment;
  redactor: Redactor;
  state: EngineState;
  /** The fold that the supervisor shares. The engine reads its steps and undos. */
  runState: RunState;
  /** Resolves with the first value that `read` gives, now or after an event. Rejects once `signal` aborts. */
  until<Value>(read: () => Value | undefined | false, signal: AbortSignal): Promise<Value>;
  reporter: Reporter;
  steering: SteeringPort;
  interviewer: InterviewPort;
  runTools: RunToolsPort;
  copies: BackgroundCopies;
  /** Set on a machine that shares no disk with the supervisor. */
  remote?: RemoteDisk;
  /** By the name of their working tree. */
  recorders: Map<string, StepRecorder>;
  /** Lets fan-outs and child workflows walk their inner lanes. */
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
  /** Adds the stage's scope to every event. */
  reporter: Reporter;
  signal: AbortSignal;
}

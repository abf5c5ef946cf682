// Walks a workflow graph: stages, routing, retries and checkpoints. The worker hands it steering and questions as ports.
export type { InterviewPort, SteeringPort } from "./ports.ts";
export { RunFailure } from "./results.ts";
export { runWorkflow } from "./run-workflow.ts";
export { applyToEngineState, type EngineState, initialEngineState } from "./state/engine-state.ts";

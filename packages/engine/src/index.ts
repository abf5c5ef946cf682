// Walks a workflow graph: stages, routing, retries and checkpoints. The worker supplies steering and questions.

export type { InterviewPort, RunToolsPort, SteeringPort, SupervisorPort } from "./ports.ts";
export { RunFailure } from "./results.ts";
export { runWorkflow } from "./run-workflow.ts";
export { applyToEngineState, type EngineState, initialEngineState } from "./state/engine-state.ts";

// Which steps an undo takes back, and when it cannot. The supervisor and the worker both apply these rules.
import type { UndoResult } from "../events/step-events.ts";
import { shortId } from "../ids.ts";
import { MAX_FILES_LISTED } from "../limits.ts";
import { excerpt } from "../text.ts";
import { workingTreeOf } from "./fan-outs.ts";
import type { RunState } from "./run-state.ts";
import type { StageState } from "./stage-state.ts";
import { filesOfSteps, type StepState } from "./steps.ts";

/** The step's stage, if its agent is still in the conversation that the step is part of. */
export function liveStageOf({ stages, activeStages, phase }: RunState, step: StepState): StageState | undefined {
  const stage = stages.get(step.stageId);
  const isLive = stage && activeStages.has(stage) && stage.status === "running" && phase.kind !== "submitted";
  return isLive && stage.kind !== "command" && stage.steps.includes(step) ? stage : undefined;
}

/** Those of `steps`, from number `first` on, that no earlier undo has taken back. */
export function stepsToUndo(steps: Iterable<StepState>, first: number): StepState[] {
  return [...steps].filter(({ number, undone }) => number >= first && !undone);
}

/** An empty directory, as a test run may leave, is no change. With `orMayHave`, a step whose calls are not in a snapshot yet counts too. */
export function newestStepWithChanges(
  { steps: { snapshots } }: RunState,
  steps: Iterable<StepState>,
  { orMayHave = false } = {},
): StepState | undefined {
  const isOpen = ({ workingTree, number }: StepState): boolean =>
    snapshots.get(workingTree)?.openSteps.includes(number) === true;
  return stepsToUndo(steps, 1).findLast(
    (step) => filesOfSteps([step]).some((path) => !path.endsWith("/")) || (orMayHave && isOpen(step)),
  );
}

/** The refusal of an undo with no step named, on a run that has not ended, when no running agent has changed a file. */
export function nothingToUndo(state: RunState): string {
  const id = shortId(state.runId);
  const step = newestStepWithChanges(state, state.steps.all.values());
  const { unrecorded } = [...state.steps.all.values()].at(-1) ?? {};
  if (!step && unrecorded) return `The newest step cannot be undone, because ${unrecorded}.`;
  if (!step) return `There is no change to a file to undo. To go back anyway, name a step from: fabro steps ${id}`;
  const cause = `The newest step that changed files is step ${step.number}, in ${step.stageId}.`;
  return `${cause} Going back there cancels this run and starts a new one. To do so: fabro undo ${id} --from ${step.number}`;
}

/** Why these steps of a running agent cannot be undone now, if they cannot. */
export function obstacleToUndo(state: RunState, stage: StageState, steps: readonly StepState[]): string | undefined {
  const unrecorded = steps.find((step) => step.unrecorded);
  if (unrecorded) return `Step ${unrecorded.number} cannot be undone, because ${unrecorded.unrecorded}.`;
  const treeOf = ({ scope }: StageState): string => workingTreeOf(state.fanOuts, scope);
  const writer = [...state.activeStages].find(
    (other) =>
      other !== stage && (other.kind === "agent" || other.kind === "command") && treeOf(other) === treeOf(stage),
  );
  if (!writer || state.paused) return undefined;
  const cause = `Another branch, ${writer.id}, is working in the same files.`;
  return `${cause} Wait for it to finish, or pause the run first: fabro pause ${shortId(state.runId)}`;
}

/** The parts of an undo's result that follow from its steps alone. */
export function undoneWorkOf(steps: readonly StepState[]): Pick<UndoResult, "steps" | "commands"> {
  return {
    steps: steps.map(({ number }) => number).slice(0, MAX_FILES_LISTED),
    commands: steps.flatMap(({ commands }) => commands).slice(-MAX_FILES_LISTED),
  };
}

export function describeUndoConflict(paths: readonly string[]): string {
  const files = excerpt(paths.slice(0, 100).join(", "), 400);
  const cause = `Nothing was undone, because someone else has also changed what the steps changed in: ${files}.`;
  return `${cause} To take those changes back too, use --force.`;
}

// A run's steps: each is one model reply with its tool calls, or one command stage.
import type { StepSummary } from "../api/steps.ts";
import { filesWrittenBy } from "../events/drafts.ts";
import type { EventDraft, PropertiesOf, RunEvent } from "../events/events.ts";
import type { StepChange } from "../events/step-events.ts";
import type { ProcessId } from "../events/values.ts";
import { MAX_FILES_LISTED } from "../limits.ts";
import { workingDirectoryOf } from "../spec/directories.ts";
import { excerpt } from "../text.ts";
import { subjectOf } from "../tool-calls.ts";
import { workingTreeOf } from "./fan-outs.ts";
import type { RunState } from "./run-state.ts";
import { HOOK_SESSION, processIn, type StageState } from "./stage-state.ts";

const MAX_SUMMARY_LENGTH = 200;
const MAX_COMMAND_LENGTH = 500;

export interface StepState {
  number: number;
  stageId: string;
  /** The directory name of its isolated branch, or "" for the run's own workspace. */
  workingTree: string;
  startedAt: string;
  lastEventAt: string;
  /** The newest snapshot of the run's own workspace when the step began. */
  snapshotBefore?: string;
  /** The last event before the step, and the last event of the step. A worker does not know these. */
  seqBefore: number;
  lastSeq: number;
  summary: string;
  commands: string[];
  processes: ProcessId[];
  /** The paths that file tools wrote, relative to the working directory. */
  written: string[];
  changes: StepChange[];
  /** Why the step's changes are not known. */
  unrecorded?: string;
  undone: boolean;
}

export interface TreeSnapshots {
  /** The first and the newest snapshot since the last checkpoint. */
  first?: string;
  newest?: string;
  /** The steps whose changes are not in a snapshot yet. */
  openSteps: number[];
}

export interface Steps {
  all: Map<number, StepState>;
  lastNumber: number;
  /** By working tree. */
  snapshots: Map<string, TreeSnapshots>;
  /** Of the run's own workspace, across checkpoints: its newest snapshot, and its steps' changes in order. */
  lastSnapshot?: string;
  changes: StepChange[];
  /** How many files the run has changed, if a snapshot is newer than the last checkpoint. */
  filesChanged?: number;
}

export function emptySteps(): Steps {
  return { all: new Map(), lastNumber: 0, snapshots: new Map(), changes: [] };
}

/** The step that an event begins or continues. Undefined for any other event. */
export function stepNumberOf({ steps, stages }: RunState, event: EventDraft): number | undefined {
  if (event.event === "agent.message" && event.parent_session_id === undefined)
    return event.properties.step ?? steps.lastNumber + 1;
  if (event.event !== "command.started") return undefined;
  // A command that is run again after a crash is the same step.
  return event.properties.step ?? stages.get(event.stage_id ?? "")?.steps[0]?.number ?? steps.lastNumber + 1;
}

/** Writes the step's number into the event, so that it stays the same in a run that inherits only some events. */
export function withStepNumber(draft: EventDraft, state: RunState): EventDraft {
  const step = stepNumberOf(state, draft);
  return step === undefined ? draft : ({ ...draft, properties: { ...draft.properties, step } } as EventDraft);
}

export function applyToSteps(state: RunState, event: RunEvent): void {
  const { steps } = state;
  const stage = state.stages.get(event.stage_id ?? "");
  if (stage && event.parent_session_id !== HOOK_SESSION) applyInStage(state, stage, event);
  switch (event.event) {
    case "snapshot.taken": {
      const { working_tree = "", snapshot, changes = [], open_steps = [], files_changed } = event.properties;
      const first = steps.snapshots.get(working_tree)?.first ?? snapshot;
      steps.snapshots.set(working_tree, { first, newest: snapshot, openSteps: open_steps });
      steps.filesChanged = files_changed ?? steps.filesChanged;
      for (const change of changes) steps.all.get(change.step)?.changes.push(change);
      if (working_tree !== "") return;
      steps.lastSnapshot = snapshot;
      steps.changes.push(...changes);
      return;
    }
    case "snapshot.failed": {
      const { working_tree = "", error } = event.properties;
      steps.snapshots.set(working_tree, { ...steps.snapshots.get(working_tree), openSteps: [] });
      for (const step of stepsNumbered(steps, event.properties.steps)) step.unrecorded = `a snapshot failed: ${error}`;
      return;
    }
    case "checkpoint.completed":
      steps.snapshots.delete("");
      steps.filesChanged = undefined;
      return;
    case "undo.completed": {
      const { from_step } = event.properties;
      for (const step of stage?.steps ?? []) step.undone ||= step.number >= from_step;
      return;
    }
    // What a fork or a continuation inherits was the source run's to finish, and so were its processes.
    case "run.submitted":
      for (const tree of steps.snapshots.values()) tree.openSteps = [];
      for (const step of steps.all.values()) step.processes = [];
      return;
  }
}

function stepsNumbered({ all }: Steps, numbers: readonly number[]): StepState[] {
  return numbers.flatMap((number) => all.get(number) ?? []);
}

function applyInStage(state: RunState, stage: StageState, event: RunEvent): void {
  const number = stepNumberOf(state, event);
  if (number !== undefined && !state.steps.all.has(number)) addStep(state, stage, number, event);
  // A sub-agent's calls count as part of its parent's newest step.
  const step = stage.steps.at(-1);
  if (!step) return;
  switch (event.event) {
    case "agent.message":
      if (number === undefined) return;
      step.summary = excerpt(
        [step.summary, describeReply(state, event.properties)].filter(Boolean).join("; "),
        MAX_SUMMARY_LENGTH,
      );
      break;
    case "command.started":
      step.summary = excerpt(`$ ${event.properties.script}`, MAX_SUMMARY_LENGTH);
      step.commands = [excerpt(event.properties.script, MAX_COMMAND_LENGTH)];
      break;
    case "agent.tool.started": {
      const { command } = Object(event.properties.arguments);
      if (event.properties.tool_name === "shell" && typeof command === "string")
        step.commands.push(excerpt(command, MAX_COMMAND_LENGTH));
      const process = processIn(event.properties);
      if (process) step.processes.push(process);
      break;
    }
    case "agent.tool.completed":
      step.written.push(...filesWrittenBy(event.properties));
      break;
    case "command.completed":
      break;
    default:
      return;
  }
  step.lastSeq = state.lastSeq;
  step.lastEventAt = event.ts;
}

function addStep(state: RunState, stage: StageState, number: number, event: RunEvent): void {
  const step: StepState = {
    number,
    stageId: stage.id,
    workingTree: workingTreeOf(state.fanOuts, stage.scope),
    startedAt: event.ts,
    lastEventAt: event.ts,
    snapshotBefore: state.steps.lastSnapshot,
    // To go back to before a command is to go back to before its stage.
    seqBefore: (stage.kind === "command" ? stage.startSeq : state.lastSeq) - 1,
    lastSeq: state.lastSeq,
    summary: "",
    commands: [],
    processes: [],
    written: [],
    changes: [],
    unrecorded: "step" in event.properties ? undefined : "it was made by a version of fabro that took no snapshots",
    undone: false,
  };
  state.steps.all.set(number, step);
  state.steps.lastNumber = Math.max(state.steps.lastNumber, number);
  stage.steps.push(step);
}

function describeReply({ spec }: RunState, { content, text }: PropertiesOf<"agent.message">): string {
  const calls = content.flatMap((part) =>
    part.type === "tool_call" ? `${part.name} ${subjectOf(part.arguments, workingDirectoryOf(spec))}` : [],
  );
  return calls.join("; ") || `said: ${text.slice(0, 2 * MAX_SUMMARY_LENGTH)}`;
}

/** Relative to the repository's root. */
export function filesOfSteps(steps: readonly StepState[]): string[] {
  return [...new Set(steps.flatMap(({ changes }) => changes.flatMap(({ files }) => files)))].sort();
}

/** Without snapshots, only what the file tools wrote is known. */
export function stepSummaryOf({ spec }: RunState, step: StepState): StepSummary {
  const files = spec.workspace && !step.unrecorded ? filesOfSteps([step]) : [...new Set(step.written)];
  const { number, stageId, summary, undone } = step;
  return { step: number, stage_id: stageId, summary, files: files.slice(0, MAX_FILES_LISTED), undone };
}

// Makes a run that starts from just before or just after one of another run's steps.
import type { Actor, ForkRequest, ForkResult, StepState } from "@fabro/protocol";
import { excerpt, FabroError, filesOfSteps, shortId } from "@fabro/protocol";
import { ulid } from "ulid";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { createFork, type Fork, ignoredFilesIn, type LaterEvents } from "./forks.ts";

/** A step that has just ended is in a snapshot well within this. */
const SNAPSHOT_WAIT_MS = 3000;

export function findStep({ id, state }: Run, number: number | string): StepState {
  const step = state.steps.all.get(Number(number));
  if (step) return step;
  const cause = `Run ${shortId(id)} has no step ${excerpt(String(number), 20)}.`;
  throw new FabroError("step_not_found", `${cause} List its steps with: fabro steps ${shortId(id)}`);
}

/** Why the run has no snapshots of this step, if it has none. */
export function whyNoSnapshots({ id, state: { spec } }: Run, step?: StepState): string | undefined {
  if (!spec.workspace) {
    const why = spec.settings.dry_run ? "is a dry run" : `works in place, in ${spec.source_directory}`;
    return `Run ${shortId(id)} ${why}, so its steps have no snapshots.`;
  }
  return step?.unrecorded && `Step ${step.number} has no snapshot, because ${step.unrecorded}.`;
}

/**
 * A step's snapshot is journaled a little after the step. This picks, from the events after `lastSeq`, the snapshots
 * up to the moment at which a later step starts to write.
 */
export function laterSnapshots({ state }: Run, lastSeq: number, stageId: string | undefined): LaterEvents {
  const isLater = (number: number): boolean => (state.steps.all.get(number)?.seqBefore ?? lastSeq) >= lastSeq;
  const finishedTrees = new Set<string | undefined>();
  let isOver = false;
  return (event) => {
    isOver ||= event.event === "undo.started" || event.event === "checkpoint.completed";
    isOver ||= (event.event === "stage.completed" || event.event === "stage.failed") && event.stage_id === stageId;
    if (isOver || event.event !== "snapshot.taken" || finishedTrees.has(event.properties.working_tree))
      return undefined;
    const { open_steps = [], ...properties } = event.properties;
    if (open_steps.some(isLater)) finishedTrees.add(properties.working_tree);
    return { event: event.event, properties };
  };
}

/** A large file that no step has touched comes from the repository, as it did for the source run. */
export function changedBySteps({ state }: Run, paths: readonly string[]): string[] {
  const changed = new Set(filesOfSteps([...state.steps.all.values()]));
  return paths.filter((path) => changed.has(path));
}

export interface StepFork extends Omit<Fork, "seq" | "startSha" | "later"> {
  step: StepState;
  at: "before" | "after";
}

/** The new run is not started. Its branch starts at the checkpoint before the step, and its worker restores the rest. */
export function forkAtStep(store: RunStore, run: Run, { step, at, ...fork }: StepFork): Promise<Run> {
  const seq = at === "before" ? step.seqBefore : step.lastSeq;
  const checkpoint = run.state.checkpoints.findLast(({ checkpoint_seq }) => checkpoint_seq <= seq);
  const startSha = checkpoint?.run_commit_sha ?? undefined;
  return createFork(store, run, { ...fork, seq, startSha, later: laterSnapshots(run, seq, step.stageId) });
}

/** `fabro fork RUN step:N`. Undefined if the target names no step. */
export async function forkAfterStep(
  store: RunStore,
  run: Run,
  { target, new_run_id }: ForkRequest,
  actor: Actor,
): Promise<ForkResult | undefined> {
  const number = /^step:(\d+)$/i.exec(target ?? "")?.[1];
  if (number === undefined) return undefined;
  const step = findStep(run, number);
  const problem = whyNoSnapshots(run, step);
  if (problem) throw new FabroError("no_workspace", problem);
  const isOpen = (): boolean =>
    run.state.steps.snapshots.get(step.workingTree)?.openSteps.includes(step.number) === true;
  if (run.worker && !(await run.waitFor(() => !isOpen(), SNAPSHOT_WAIT_MS)))
    throw new FabroError(
      "wrong_run_state",
      `Step ${step.number} is still running. Wait for it, or fork the step before it.`,
    );
  const unsaved = await store.jobs.run("unsavedFiles", run.summary(), step.changes.at(-1)?.after);
  const missing_files = [...(await ignoredFilesIn(store, run)), ...changedBySteps(run, unsaved)];
  const fork = await forkAtStep(store, run, { runId: new_run_id ?? ulid(), step, at: "after", actor });
  return { source_run_id: run.id, new_run_id: fork.id, target: `step:${step.number}`, missing_files };
}

/** Throws if the step's changes were not recorded. */
export function recordedChangesOf(run: Run, number: string): StepState["changes"] {
  const step = findStep(run, number);
  const problem = whyNoSnapshots(run, step);
  if (problem) throw new FabroError("no_workspace", problem);
  return step.changes;
}

// Carries out the undos that are owed to a running agent: checks them, stops the agent, and restores the files.
// The conversation is cut by the fold of `undo.completed`.
import { mkdirSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { ignoredAmong, keepLaterEdits, planReversal, type Reversal, restore } from "@fabro/git";
import type { StageState, StepState, UndoState } from "@fabro/protocol";
import {
  describeUndoConflict,
  filesOfSteps,
  MAX_FILES_LISTED,
  messageOf,
  newestStepWithChanges,
  nothingToUndo,
  obstacleToUndo,
  stepsToUndo,
  undoNote,
  undoneWorkOf,
  undoOwedTo,
  workingDirectoryOf,
} from "@fabro/protocol";
import type { StageProcesses } from "@fabro/sandbox";
import { withChildController } from "@fabro/system";
import { RunFailure } from "../results.ts";
import type { RunContext, StageContext } from "../run-context.ts";
import { recorderAt } from "./recorders.ts";
import type { StepRecorder } from "./step-recorder.ts";

const UNDOING = new Error("The agent's steps are being undone.");

/** One undo, and what it works on. */
interface Target {
  run: RunContext;
  undo: UndoState;
  stage: StageState;
  recorder: StepRecorder;
  directory: string | undefined;
}

/** An undo that nothing stands in the way of. */
interface Checked {
  fromStep: number;
  steps: StepState[];
  plan: Reversal;
}

function targetOf(run: RunContext, undo: UndoState): Target {
  const stage = run.runState.stages.get(undo.stageId);
  const directory = run.state.lanes.get(stage?.scope.lane_id ?? "")?.directory;
  const recorder = recorderAt(run, directory);
  if (!stage || !recorder) throw new Error(`There is no stage ${undo.stageId} with a workspace to undo.`);
  return { run, undo, stage, recorder, directory };
}

/** Runs an agent's session. For each undo, it aborts the session and then starts it again on the cut conversation. */
export async function runUndoably(
  { run, progress }: StageContext,
  processes: StageProcesses,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const owed = (): UndoState | undefined => undoOwedTo(run.runState, progress.id);
  /** A refusal leaves the agent and its processes alone. */
  const nextChecked = async (until: AbortSignal): Promise<[Target, Checked]> => {
    for (;;) {
      const target = targetOf(run, await run.until(owed, until));
      const checked = await check(target);
      if (checked) return [target, checked];
    }
  };
  for (;;) {
    const due = await withChildController([signal], async (session) => {
      const checking = nextChecked(session.signal).then(
        (found) => {
          session.abort(UNDOING);
          return found;
        },
        (error: unknown) => void session.abort(error),
      );
      try {
        // After a relaunch, an undo may be owed before the agent has started.
        if (owed()) await run.until(() => !owed(), session.signal);
        await work(session.signal);
      } catch (error) {
        if (session.signal.reason !== UNDOING) throw error;
        return checking;
      } finally {
        session.abort();
        await checking;
      }
      return undefined;
    });
    if (!due) return;
    const [target, checked] = due;
    if (progress.session?.properties.program)
      await processes.end(target.stage.processes, timeBefore(target.stage, checked.fromStep));
    else await processes.end(checked.steps.flatMap((step) => step.processes));
    await carryOut(target, checked);
    signal.throwIfAborted();
  }
}

/** A moment between a step and the one before it. An external agent's commands can be told apart only by time. */
function timeBefore({ steps }: StageState, number: number): number | undefined {
  const at = steps.findIndex((step) => step.number === number);
  const [earlier, step] = [steps[at - 1], steps[at]];
  return earlier && step && (Date.parse(earlier.lastEventAt) + Date.parse(step.startedAt)) / 2;
}

function refuse({ run, undo, stage }: Target, code: "undo_conflict" | "undo_unavailable", message: string): undefined {
  run.reporter.emit({ ...stage.scope, event: "undo.refused", properties: { undo_id: undo.undo_id, code, message } });
}

/** Snapshots the files and plans the undo, or journals its refusal. `earlier` is reused if nothing has changed since. */
async function check(target: Target, earlier?: Checked): Promise<Checked | undefined> {
  const { run, undo, stage, recorder } = target;
  const snapshot = await recorder.snapshot();
  if (!snapshot)
    return refuse(target, "undo_unavailable", "The files could not be saved first, so nothing was undone.");
  const fromStep = earlier?.fromStep ?? undo.from_step ?? newestStepWithChanges(run.runState, stage.steps)?.number;
  if (fromStep === undefined) return refuse(target, "undo_unavailable", nothingToUndo(run.runState));
  if (!stage.steps.some(({ number }) => number === fromStep))
    return refuse(target, "undo_unavailable", `${stage.id} has started over since step ${fromStep}. Repeat the undo.`);
  const steps = stepsToUndo(stage.steps, fromStep);
  const obstacle =
    steps.length === 0 ? `Step ${fromStep} is already undone.` : obstacleToUndo(run.runState, stage, steps);
  if (obstacle) return refuse(target, "undo_unavailable", obstacle);
  if (earlier?.plan.from.id === snapshot.id) return { ...earlier, steps };

  const plan = await planReversal(recorder.snapshots, changesOf(steps), snapshot).catch((error: unknown) =>
    refuse(target, "undo_unavailable", `The steps' snapshots cannot be read: ${messageOf(error)}`),
  );
  if (!plan || plan.conflicts.size === 0 || undo.force)
    return plan && { fromStep: steps[0]?.number ?? fromStep, steps, plan };
  return refuse(target, "undo_conflict", describeUndoConflict([...plan.conflicts]));
}

const changesOf = (steps: readonly StepState[]): StepState["changes"] => steps.flatMap(({ changes }) => changes);

async function carryOut(target: Target, earlier: Checked): Promise<void> {
  const { run, undo, stage } = target;
  // The calls that were stopped may have changed more.
  const checked = await check(target, earlier);
  if (!checked) return;
  const properties = { undo_id: undo.undo_id, from_step: checked.fromStep, snapshot: checked.plan.from.id };
  await complete(target, checked, () => {
    run.reporter.emit({ ...stage.scope, event: "undo.started", properties });
    return run.reporter.synced();
  });
}

/** Finishes each undo that an earlier worker began, so that nothing ever builds on half of one. */
export async function finishStartedUndos(run: RunContext): Promise<void> {
  for (const undo of [...run.runState.owedUndos]) {
    if (!undo.started) continue;
    const target = targetOf(run, undo);
    const { snapshots } = target.recorder;
    const { from_step: fromStep, snapshot } = undo.started;
    const steps = stepsToUndo(target.stage.steps, fromStep);
    const planAgain = async (): Promise<Reversal> => {
      const now = await target.recorder.snapshot();
      if (!now) throw new Error("the files could not be saved first");
      const plan = await planReversal(snapshots, changesOf(steps), await snapshots.read(snapshot));
      await keepLaterEdits(snapshots, plan, now);
      return plan;
    };
    await complete(target, { fromStep, steps, plan: await planAgain().catch(unfinished) });
  }
}

function unfinished(error: unknown): never {
  throw new RunFailure(`An undo could not be finished: ${messageOf(error)}. Resuming the run tries it again.`);
}

async function complete(
  target: Target,
  { fromStep, steps, plan }: Checked,
  announce?: () => Promise<void>,
): Promise<void> {
  const { run, undo, stage, recorder, directory } = target;
  const restored = await recorder
    .exclusively(() => restore(recorder.snapshots, plan, announce))
    .catch((error: unknown) =>
      undo.started ? unfinished(error) : refuse(target, "undo_unavailable", `Nothing was undone: ${messageOf(error)}`),
    );
  if (!restored) return;
  mkdirSync(workingDirectoryOf(run.spec, directory), { recursive: true });
  if (run.remote) await recorder.save();

  const outcome = {
    not_restored: [...new Set([...restored.notRestored, ...(await writtenOutsideSnapshots(target, steps))])].slice(
      0,
      MAX_FILES_LISTED,
    ),
    kept_commits: plan.keptCommits || undefined,
    reversed_refs: restored.hasMovedRefs || undefined,
    others_changes: plan.conflicts.size > 0 ? [...plan.conflicts].slice(0, MAX_FILES_LISTED) : undefined,
  };
  const questions = [...run.runState.questions.values()].filter(({ scope }) => scope.stage_id === stage.id);
  // The note also stands for the steps of an earlier undo, whose own note is cut now.
  const text = undoNote(
    stage.steps.filter(({ number }) => number >= fromStep),
    questions,
    outcome,
  );
  const files = restored.files.slice(0, MAX_FILES_LISTED);
  run.reporter.emit({
    ...stage.scope,
    event: "undo.completed",
    properties: { undo_id: undo.undo_id, from_step: fromStep, ...undoneWorkOf(steps), files, ...outcome, text },
  });
  void recorder.snapshot();
}

/** What file tools wrote that no snapshot covers: ignored files, and files outside the workspace. */
async function writtenOutsideSnapshots(
  { run: { spec }, recorder }: Target,
  steps: readonly StepState[],
): Promise<string[]> {
  const start = relative(spec.repository_root ?? "", spec.source_directory);
  const written = steps
    .flatMap((step) => step.written)
    .map((path) => (isAbsolute(path) ? relative(recorder.snapshots.workspace.directory, path) : join(start, path)));
  const seen = new Set(filesOfSteps(steps));
  const inside = written.filter((path) => !path.startsWith("../") && !seen.has(path));
  const outside = written
    .filter((path) => path.startsWith("../"))
    .map((path) => join(recorder.snapshots.workspace.directory, path));
  return [...(await ignoredAmong(recorder.snapshots.git, inside)), ...outside];
}

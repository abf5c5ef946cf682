import { basename, relative } from "node:path";
import type { StepPort } from "@fabro/agent";
import { realPathOf } from "@fabro/system";
import type { RunContext, StageContext } from "../run-context.ts";
import { ATTEMPT_DELAY_MS } from "../workspace/background-copies.ts";
import { workspaceOf } from "../workspace/open-workspace.ts";
import { StepRecorder } from "./step-recorder.ts";

/** The recorder of the run's workspace, or of the isolated branch at `directory`. A run in place has none. */
export function recorderAt(run: RunContext, directory: string | undefined): StepRecorder | undefined {
  const name = basename(directory ?? "");
  const workspace = run.recorders.has(name) ? undefined : workspaceOf(run, directory);
  if (workspace) run.recorders.set(name, new StepRecorder(workspace, name, run.runState, run.reporter, run.remote));
  return run.recorders.get(name);
}

/** Waits for the last snapshots of these working trees, by default of all, and stops watching them. */
export async function closeRecorders({ recorders }: RunContext, names = [...recorders.keys()]): Promise<void> {
  for (const name of names) {
    await recorders.get(name)?.close();
    recorders.delete(name);
  }
}

/** On a machine with a disk of its own: stores a working tree with the supervisor. Call before an event relies on it. */
export async function saveRemotely(
  run: RunContext,
  { directory, ...options }: { directory?: string } & Parameters<StepRecorder["save"]>[0] = {},
): Promise<void> {
  if (run.remote) await recorderAt(run, directory)?.save(options);
}

/** Runs a stage that has steps. Its first snapshot is taken meanwhile, and its last is journaled before it ends. */
export async function withSnapshots<Result>({ run, lane }: StageContext, work: () => Promise<Result>): Promise<Result> {
  const recorder = recorderAt(run, lane.directory);
  const isStartOfAttempt = run.spec.group !== undefined && run.runState.steps.lastSnapshot === undefined;
  void recorder?.snapshot(isStartOfAttempt ? ATTEMPT_DELAY_MS : 0);
  try {
    return await work();
  } finally {
    await recorder?.settled();
    run.remote?.failure.throwIfAborted();
  }
}

export function stepPortOf({ run, lane, progress }: StageContext): StepPort | undefined {
  const recorder = recorderAt(run, lane.directory);
  if (!recorder) return undefined;
  const root = realPathOf(recorder.snapshots.workspace.directory);
  return {
    isSnapshotPending: () => recorder.isBusy,
    snapshotsTaken: () => recorder.settled(),
    beginWriting({ paths, hasBegun, isBeforeReply } = {}) {
      const step = isBeforeReply ? undefined : run.runState.stages.get(progress.id)?.steps.at(-1)?.number;
      const inside = paths?.map((path) => relative(root, realPathOf(path)));
      return recorder.beginWriting({ stageId: progress.id, step, paths: inside }, hasBegun);
    },
  };
}

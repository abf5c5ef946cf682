// An undo of a step that no running agent can take back: a new run from just before the step.
import type { LinkedStartRequest } from "@fabro/git";
import type { Actor, EventDraft, RunState, StageState, StepState, UndoReceipt } from "@fabro/protocol";
import {
  answersSince,
  describeUndoConflict,
  FabroError,
  filesOfSteps,
  isFinished,
  MAX_FILES_LISTED,
  microsOf,
  parseStageSelector,
  type Spending,
  shortId,
  stepsToUndo,
  tokensOf,
  undoNote,
  undoneWorkOf,
} from "@fabro/protocol";
import { ulid } from "ulid";
import { redactorFor } from "../runs/redact-spec.ts";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { storedEnvironment } from "../storage/run-files.ts";
import { ignoredFilesIn } from "./forks.ts";
import { changedBySteps, forkAtStep, type StepFork } from "./step-forks.ts";

/** In a branch the text is for that stage alone. Elsewhere it is a correction that later stages hear of too. */
export function textAsSteer(id: string, text: string | undefined, stage: StageState, actor: Actor): EventDraft[] {
  const target =
    stage.kind === "prompt" || (stage.kind === "agent" && stage.scope.parallel_branch_id) ? stage.id : undefined;
  return text ? [{ event: "run.steer", actor, properties: { steer_id: id, text, kind: "append", stage: target } }] : [];
}

export async function linkRun(
  store: RunStore,
  run: Run,
  { text: given, force, ...fork }: Omit<StepFork, "at"> & { text: string | undefined; force: boolean },
): Promise<Run> {
  const { state, files } = run;
  const { runId, step, actor } = fork;
  const stage = state.stages.get(step.stageId) as StageState;
  const env = storedEnvironment(files) ?? fork.env;
  const text = given && redactorFor(state.spec, env ?? {}).text(given);
  const undone = [...state.steps.all.values()].filter(({ number }) => number >= step.number);
  const { snapshot, leftBehind } = await filesFor(store, run, undone, force);
  const note = undoNote(undone, [], leftBehind);
  const { visit = 1 } = parseStageSelector(stage.id);
  const hold: EventDraft =
    stage.kind === "command"
      ? { event: "run.pause.requested", actor, properties: { action: "pause" } }
      : { event: "run.interrupt", actor, properties: { stage_ids: [stage.id] } };
  const own: EventDraft[] = [
    ...(snapshot ? [{ event: "snapshot.taken", properties: { snapshot } } as const] : []),
    ...[...state.billing.byModel].map(([model, spending]) => usageOf(model, spending)),
    ...(stage.kind === "command"
      ? []
      : [{ ...stage.scope, event: "agent.reminder", properties: { text: note, visit } } as const]),
    ...steersAfter(state, step),
    // As a steer, they outlast any further undo.
    ...textAsSteer(ulid(), answersSince(undone, [...state.questions.values()]), stage, actor),
    ...(text ? textAsSteer(runId, text, stage, actor) : [hold]),
  ];
  const settings = { ...state.spec.settings, ...state.billing.caps };
  const { total } = state.billing;
  const inherited = { usd_micros: microsOf(total) ?? 0, tokens: total.tokens.total_tokens };
  return forkAtStep(store, run, {
    ...fork,
    at: "before",
    env,
    settings,
    own,
    link: { left_behind: leftBehind, inherited },
  });
}

/** Decides the linked run's files. Also checks, before anything is made or cancelled, that the undo is possible. */
async function filesFor(
  store: RunStore,
  run: Run,
  undone: readonly StepState[],
  force: boolean,
): Promise<{ snapshot?: string; leftBehind: Pick<UndoReceipt, "not_restored" | "others_changes"> }> {
  const unavailable = (error: Error): never => {
    throw new FabroError("undo_unavailable", error.message);
  };
  const [first] = undone.flatMap(({ workingTree, changes }) => (workingTree === "" ? changes : []));
  const unsaved = await store.jobs.run("unsavedFiles", run.summary(), first?.before).catch(unavailable);
  const request = startRequestFor(store, run, undone);
  const {
    snapshot,
    conflicts = [],
    unsaved: ofOthers = [],
  } = request ? await store.jobs.run("linkedStart", run.summary(), request).catch(unavailable) : {};
  if (conflicts.length > 0 && !force) throw new FabroError("undo_conflict", describeUndoConflict(conflicts));
  const not_restored = [...changedBySteps(run, unsaved), ...ofOthers, ...(await ignoredFilesIn(store, run))].slice(
    0,
    MAX_FILES_LISTED,
  );
  return {
    snapshot,
    leftBehind: {
      not_restored,
      others_changes: conflicts.length > 0 ? conflicts.slice(0, MAX_FILES_LISTED) : undefined,
    },
  };
}

/** Undefined if the snapshots cannot tell the steps' changes from others'. */
function startRequestFor(
  store: RunStore,
  { id, state }: Run,
  undone: readonly StepState[],
): LinkedStartRequest | undefined {
  const { all, changes, lastSnapshot: newest, snapshots } = state.steps;
  const [step] = undone;
  // A branch's step that was still running at the cut goes back too.
  const reversed = changes.filter((change) => {
    const { undone: isUndone, lastSeq = 0 } = all.get(change.step) ?? {};
    return !isUndone && lastSeq > (step?.seqBefore ?? 0);
  });
  const own = step?.workingTree === "" ? step.changes[0] : undefined;
  const before = own?.before ?? step?.snapshotBefore ?? reversed[0]?.before;
  if (!before || !newest || undone.some(({ unrecorded }) => unrecorded)) return undefined;
  const isContinued = store
    .summaries()
    .some(
      ({ forked_from, workspace }) => forked_from === id && workspace?.directory === state.spec.workspace?.directory,
    );
  const isIdle = !isContinued && !snapshots.get("")?.openSteps.length;
  const joinedFiles = filesOfSteps(undone.filter(({ workingTree }) => workingTree !== ""));
  return { before, newest, isIdle, changes: reversed, joinedFiles };
}

/** The spending is carried over, so that a cap still counts it. */
function usageOf(model: string, spending: Spending): EventDraft {
  const isPriced = !spending.hasUnpriced && !spending.hasAssumed;
  const cost = isPriced
    ? { cost_usd_nanos: spending.usdNanos }
    : { assumed_usd_nanos: spending.hasUncounted ? undefined : spending.usdNanos };
  return { event: "agent.usage", properties: { model, billing: tokensOf(spending), ...cost, visit: 1 } };
}

/** The steers that the new run's history lacks: those delivered since the step, and those that never were. */
function steersAfter({ steers, undos }: RunState, { seqBefore }: StepState): EventDraft[] {
  return [...steers.all.values()]
    .filter(
      ({ deliveredSeq = Number.POSITIVE_INFINITY, dropped }) =>
        deliveredSeq > seqBefore && (dropped ?? "run_ended") === "run_ended",
    )
    .filter(({ steer_id }) => !undos.get(steer_id)?.refusal)
    .map(({ steer_id, text, kind, stage, attachment, comments, images, actor }) => ({
      event: "run.steer",
      actor,
      // There is nothing to interrupt yet.
      properties: { steer_id, text, kind: kind === "interrupt" ? "append" : kind, stage, attachment, comments, images },
    }));
}

export function linkedReceipt({ state }: Run, linked: Run): UndoReceipt {
  const { spec, hasWorkspace, paused, phase } = linked.state;
  const { seq = 0, left_behind = { not_restored: [] as string[] } } = spec.fork_source_ref ?? {};
  const hasFailed = !hasWorkspace && isFinished(phase);
  const steps = stepsToUndo(state.steps.all.values(), 1).filter(({ seqBefore }) => seqBefore >= seq);
  return {
    undo_id: linked.id,
    status: hasFailed ? "refused" : hasWorkspace || paused ? "completed" : "accepted",
    reason: hasFailed ? `The linked run could not start. To see why: fabro logs ${shortId(linked.id)}` : undefined,
    from_step: steps[0]?.number ?? null,
    ...undoneWorkOf(steps),
    files: filesOfSteps(steps)
      .filter((path) => !left_behind.not_restored.includes(path))
      .slice(0, MAX_FILES_LISTED),
    ...left_behind,
    new_run_id: linked.id,
  };
}

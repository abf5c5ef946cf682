// An undo of a step that no running agent can take back: a new run from just before the step.
import { existsSync } from "node:fs";
import type { Actor, EventDraft, RunState, StageState, StepState, UndoReceipt } from "@fabro/protocol";
import {
  answersSince,
  FabroError,
  filesOfSteps,
  isFinished,
  MAX_FILES_LISTED,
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
import { readEnvironment } from "../storage/run-files.ts";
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
  { text: given, ...fork }: Omit<StepFork, "at"> & { text: string | undefined },
): Promise<Run> {
  const { state, files } = run;
  const { runId, step, actor } = fork;
  const stage = state.stages.get(step.stageId) as StageState;
  const env = existsSync(files.env) ? readEnvironment(files) : fork.env;
  const text = given && redactorFor(state.spec, env ?? {}).text(given);
  const undone = [...state.steps.all.values()].filter(({ number }) => number >= step.number);
  const leftBehind = await leftBehindBy(store, run, undone);
  const note = undoNote(undone, [], leftBehind);
  const { visit = 1 } = parseStageSelector(stage.id);
  const hold: EventDraft =
    stage.kind === "command"
      ? { event: "run.pause.requested", actor, properties: { action: "pause" } }
      : { event: "run.interrupt", actor, properties: { stage_ids: [stage.id] } };
  const own: EventDraft[] = [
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
  return forkAtStep(store, run, { ...fork, at: "before", env, settings, own, leftBehind });
}

/** Also checks, before anything is made or cancelled, that the steps' snapshots can be read. */
async function leftBehindBy(
  store: RunStore,
  run: Run,
  undone: readonly StepState[],
): Promise<Pick<UndoReceipt, "not_restored" | "others_changes">> {
  const [first] = undone.flatMap(({ workingTree, changes }) => (workingTree === "" ? changes : []));
  const { unsaved, changedSince } = await store.jobs
    .run("leftBehind", run.summary(), first?.before)
    .catch((error: Error) => {
      throw new FabroError("undo_unavailable", error.message);
    });
  const ofSteps = new Set(filesOfSteps(undone));
  const others = changedSince.filter((path) => !ofSteps.has(path) && !unsaved.includes(path));
  return {
    not_restored: [...changedBySteps(run, unsaved), ...(await ignoredFilesIn(store, run))].slice(0, MAX_FILES_LISTED),
    others_changes: others.length > 0 ? others.slice(0, MAX_FILES_LISTED) : undefined,
  };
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
    .map(({ steer_id, text, kind, stage, attachment, actor }) => ({
      event: "run.steer",
      actor,
      // There is nothing to interrupt yet.
      properties: { steer_id, text, kind: kind === "interrupt" ? "append" : kind, stage, attachment },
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

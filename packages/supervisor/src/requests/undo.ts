// Accepts an undo. A running agent's steps are undone by the worker, and any others by starting a linked run.
import type { Actor, EventDraft, RunState, StepState, UndoReceipt, UndoRequest } from "@fabro/protocol";
import {
  FabroError,
  isFinished,
  liveStageOf,
  newestStepWithChanges,
  nothingToUndo,
  obstacleToUndo,
  shortId,
  stepsToUndo,
  undoReceiptOf,
} from "@fabro/protocol";
import { ulid } from "ulid";
import type { Append, Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { shareSnapshots } from "./forks.ts";
import { startRun } from "./lifecycle.ts";
import { linkedReceipt, linkRun, textAsSteer } from "./linked-runs.ts";
import { checkQueueNotFull } from "./steering.ts";
import { findStep, whyNoSnapshots } from "./step-forks.ts";

/** After this long the receipt says `accepted`, and the client asks again. */
const MAX_WAIT_MS = 20_000;

const unavailable = (message: string): FabroError => new FabroError("undo_unavailable", message);

/** The run that this undo started, if it did. It has the undo's id. */
async function linkedRunOf(store: RunStore, run: Run, id: string): Promise<Run | undefined> {
  if (!store.has(id)) return undefined;
  const linked = await store.get(id);
  if (linked.state.spec.fork_source_ref?.source_run_id === run.id) return linked;
  throw new FabroError("invalid_request", `The id ${id} belongs to another run.`);
}

export async function findUndo(store: RunStore, run: Run, undoId: string): Promise<UndoReceipt> {
  const id = undoId.toUpperCase();
  const undo = run.state.undos.get(id);
  const linked = undo && !undo.new_run_id ? undefined : await linkedRunOf(store, run, id).catch(() => undefined);
  if (linked) return linkedReceipt(run, linked);
  if (undo) return undoReceiptOf(undo);
  throw new FabroError("undo_not_found", `Run ${shortId(run.id)} has no such undo.`);
}

/** Resolves once the files are restored, or else after a while with the undo still owed. A refusal is thrown. */
export async function acceptUndo(store: RunStore, run: Run, request: UndoRequest, actor: Actor): Promise<UndoReceipt> {
  const id = request.id ?? ulid();
  const linked = await run.exclusively((append) => recordUndo(store, run, append, { ...request, id }, actor));
  if (linked) return startLinked(store, run, linked, request, actor);
  const undo = run.state.undos.get(id);
  const isOwed = (): boolean => undo !== undefined && run.state.owedUndos.has(undo);
  await run.waitFor(() => !isOwed() || isFinished(run.state.phase), MAX_WAIT_MS);
  if (undo?.refusal) throw new FabroError(undo.refusal.code, undo.refusal.message);
  if (isOwed() && isFinished(run.state.phase))
    throw unavailable(`The run failed in the middle of the undo. To finish it: fabro resume ${shortId(run.id)}`);
  return findUndo(store, run, id);
}

/** Journals whatever an earlier attempt did not. Returns the linked run, if the undo has one. */
async function recordUndo(
  store: RunStore,
  run: Run,
  append: Append,
  request: UndoRequest & { id: string },
  actor: Actor,
): Promise<Run | undefined> {
  const { id } = request;
  const known = run.state.undos.get(id);
  if (known && !known.new_run_id) {
    // A power cut may have kept the undo's line of the journal, and lost that of its text.
    const stage = run.state.stages.get(known.stageId);
    if (stage && request.text && !run.state.steers.all.has(id) && !isFinished(run.state.phase))
      await append(textAsSteer(id, run.redact(request.text), stage, actor));
    return undefined;
  }
  const linked =
    (await linkedRunOf(store, run, id)) ?? (known ? undefined : await begin(store, run, append, request, actor));
  // A crash may have come between making the linked run and this, or between the two events.
  if (
    linked &&
    !isFinished(run.state.phase) &&
    (!known || (linked.state.phase.kind === "submitted" && !run.state.cancelRequested))
  )
    await append(cancellation(run, linked, actor).slice(known ? 1 : 0));
  return linked;
}

async function startLinked(
  store: RunStore,
  run: Run,
  linked: Run,
  { env }: UndoRequest,
  actor: Actor,
): Promise<UndoReceipt> {
  const { state } = linked;
  if (state.phase.kind === "submitted") {
    // A crash may have come before the first attempt did this.
    await shareSnapshots(store, run, linked);
    await startRun(store, linked, { env, unattended: run.state.isUnattended }, actor);
  }
  await linked.waitFor(() => state.hasWorkspace || state.paused || isFinished(state.phase), MAX_WAIT_MS);
  const receipt = linkedReceipt(run, linked);
  if (receipt.reason) throw unavailable(receipt.reason);
  return receipt;
}

function cancellation(run: Run, linked: Run, actor: Actor): EventDraft[] {
  const properties = {
    undo_id: linked.id,
    from_step: linkedReceipt(run, linked).from_step ?? undefined,
    new_run_id: linked.id,
  };
  return [
    { event: "run.undo", actor, properties },
    { event: "run.cancel.requested", actor, properties: { action: "cancel" } },
  ];
}

/** Journals the undo for the worker, or else makes the linked run and returns it. */
async function begin(
  store: RunStore,
  run: Run,
  append: Append,
  request: UndoRequest & { id: string },
  actor: Actor,
): Promise<Run | undefined> {
  const { state } = run;
  const { id, from_step, force } = request;
  const text = request.text ? run.redact(request.text) : undefined;
  if (state.steers.all.has(id)) throw new FabroError("invalid_request", `The id ${id} belongs to a steer.`);
  const step = firstStepOf(run, from_step ?? undefined);
  const stage = state.cancelRequested ? undefined : liveStageOf(state, step);
  if (!stage) {
    if (!from_step && !isFinished(state.phase)) throw unavailable(nothingToUndo(state));
    if (state.undoneInto && !isFinished(state.phase))
      throw unavailable(`An undo has already replaced this run with run ${shortId(state.undoneInto)}.`);
    return linkRun(store, run, { runId: id, step, text, actor, env: request.env, force: force === true });
  }
  const obstacle = obstacleToUndo(state, stage, stepsToUndo(stage.steps, step.number));
  if (obstacle) throw unavailable(obstacle);
  if (text) checkQueueNotFull(state);
  // With no step named, the worker picks it, since the newest step may not be in a snapshot yet.
  const properties = { undo_id: id, from_step: from_step ? step.number : undefined, force: force || undefined };
  await append([{ ...stage.scope, event: "run.undo", actor, properties }, ...textAsSteer(id, text, stage, actor)]);
  return undefined;
}

/** The first step to take back, which no earlier undo has. */
function firstStepOf(run: Run, named: number | undefined): StepState {
  const { state } = run;
  const inPlace = whyNoSnapshots(run);
  if (inPlace) throw unavailable(inPlace);
  const step = named === undefined ? defaultStepOf(state) : findStep(run, named);
  const [first] = stepsToUndo(step.undone ? (state.stages.get(step.stageId)?.steps ?? []) : [step], step.number);
  if (!first) throw unavailable(`Step ${step.number} is already undone.`);
  const unrecorded = whyNoSnapshots(run, first);
  if (unrecorded) throw unavailable(unrecorded);
  return first;
}

function defaultStepOf(state: RunState): StepState {
  const step = newestStepWithChanges(state, state.steps.all.values(), { orMayHave: true });
  if (step) return step;
  throw unavailable(nothingToUndo(state));
}

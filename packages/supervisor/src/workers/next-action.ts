// Decides what a run's driver does next. The function is pure, so each rule can be tested without a process.
import { type EventDraft, hasOwnDisk, hasWork, isFinished, type RunState } from "@fabro/protocol";
import { dueEvents, nextDeadline } from "../runs/due-events.ts";
import { WRITE_RETRY_MS } from "../storage/event-log.ts";

export type WorkerStatus =
  | "none"
  /** No worker, and the last one may have died without killing its processes. */
  | "lost"
  /** No worker, and the last one died while it was cancelling the run. */
  | "failed_to_cancel"
  /** A remote worker was launched, and has not answered. */
  | "connecting"
  /** A remote worker has answered, and waits to be given the run. */
  | "connected"
  | "working"
  | "stopping";

export interface DriverFacts {
  state: RunState;
  worker: WorkerStatus;
  /** Whether a worker has been given the run. Stays true while that worker stops. */
  workerHasRun: boolean;
  slot: "none" | "requested" | "granted";
  isJournalFull: boolean;
  /** For a run behind a launcher: the earliest time at which another worker may start. */
  remoteLaunchAt?: number;
  /** When a run with nothing to do gives up its worker. */
  parkAt: number;
  now: number;
}

export type Action =
  | { kind: "append"; events: EventDraft[] }
  | { kind: "kill_leftovers" | "request_slot" | "release_slot" | "launch" | "admit" | "park" }
  /** These two end the driver's turn. */
  | { kind: "retire" }
  | { kind: "wait"; until: number };

export function nextAction(facts: DriverFacts): Action {
  const { state, worker, workerHasRun, isJournalFull, remoteLaunchAt, now } = facts;
  const isAbsent = worker === "none" || worker === "failed_to_cancel";
  if (worker === "lost") return { kind: "kill_leftovers" };
  if (isFinished(state.phase)) return { kind: "retire" };
  // A cancelled run's final events are small, and may fit even though the failed write did not.
  if (isJournalFull && !(state.cancelRequested && isAbsent)) return { kind: "wait", until: now + WRITE_RETRY_MS };
  // Only a worker can commit what a stage had done, so one is launched to carry out the cancel.
  const mayCommit = !isJournalFull && remoteLaunchAt === undefined && state.activeStages.size > 0;
  if (state.cancelRequested && worker === "none" && mayCommit) return { kind: "launch" };
  // And only a worker can bring back what is on another disk. It runs no stage, so it need not wait out the last one.
  if (state.cancelRequested && !isJournalFull && state.hasWorkspace && hasOwnDisk(state.spec.settings)) {
    if (worker === "none") return { kind: "launch" };
    if (worker === "connected") return { kind: "admit" };
    if (worker !== "failed_to_cancel") return UNTIL_A_CHANGE;
  }

  const events = dueEvents(state, workerHasRun, now);
  if (events.length > 0) return { kind: "append", events };
  const action = hasWork(state) ? withWork(facts, isAbsent) : withoutWork(facts, isAbsent);
  return action.kind === "wait" ? { ...action, until: Math.min(action.until, nextDeadline(state)) } : action;
}

const UNTIL_A_CHANGE = { kind: "wait", until: Number.POSITIVE_INFINITY } as const;

function withWork({ state, worker, slot, remoteLaunchAt = 0, now }: DriverFacts, isAbsent: boolean): Action {
  if (slot === "none") return { kind: "request_slot" };
  if (worker === "connected") return { kind: "admit" };
  if (!isAbsent) return UNTIL_A_CHANGE;
  if (remoteLaunchAt > now) return { kind: "wait", until: remoteLaunchAt };
  // A run that had started goes on at once, even over the limit, and takes the next slot that comes free.
  return slot === "granted" || state.phase.kind !== "queued" ? { kind: "launch" } : UNTIL_A_CHANGE;
}

function withoutWork({ state, worker, slot, parkAt, now }: DriverFacts, isAbsent: boolean): Action {
  if (slot !== "none") return { kind: "release_slot" };
  if (isAbsent || worker === "stopping" || state.cancelRequested) return UNTIL_A_CHANGE;
  if (parkAt > now) return { kind: "wait", until: parkAt };
  // Without its last snapshot, a step would be blamed for what a person edits while the run is parked.
  if ([...state.steps.snapshots.values()].some(({ openSteps }) => openSteps.length > 0)) return UNTIL_A_CHANGE;
  // Sub-agents do not outlive their worker, and a pause must not cost their work.
  return [...state.activeStages].some(({ subAgents }) => subAgents.size > 0) ? UNTIL_A_CHANGE : { kind: "park" };
}

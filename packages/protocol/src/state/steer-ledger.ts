import type { SteerReceipt } from "../api/messages.ts";
import type { EventDraft, Scope } from "../events/events.ts";
import type { Actor, DropReason, Steer } from "../events/values.ts";
import { selectorMatches } from "../ids.ts";
import { enclosingPaths, type FanOuts, openPaths, pathOf } from "./fan-outs.ts";

export interface SteerRecord extends Steer {
  actor: Actor | undefined;
  buffered: boolean;
  /** Stages that will take the steer at their next round. */
  queuedFor: Set<string>;
  /** Stages that the steer has been delivered to. */
  givenTo: string[];
  /** The event that first delivered it. A worker does not know this. */
  deliveredSeq?: number;
  /** The paths (see fan-outs.ts) on which no agent has received the steer yet. Empty if the steer names a stage. */
  awaitedBy: Set<string>;
  /** The paths on which some stage received the steer, and the paths that enclose them. */
  reached: Set<string>;
  dropped?: DropReason;
  /** How many withdrawals failed because the steer had already been sent to an external agent. */
  refusedWithdrawals?: number;
}

/** What became of every steer of a run. The supervisor's receipts and the hub's decisions both read it. */
export interface SteerLedger {
  all: Map<string, SteerRecord>;
  /** The steers that may still be delivered to some stage, in order of acceptance. */
  unsettled: Set<SteerRecord>;
  attached: Set<string>;
}

export function emptyLedger(): SteerLedger {
  return { all: new Map(), unsettled: new Set(), attached: new Set() };
}

/** `fanOuts` must have been given the event already. */
export function applyToLedger(ledger: SteerLedger, fanOuts: FanOuts, event: EventDraft & { seq?: number }): void {
  const stage = event.stage_id ?? "";
  const update = (id: string, change: (steer: SteerRecord) => void): void => {
    const steer = ledger.all.get(id);
    if (!steer) return;
    change(steer);
    if (steer.dropped || (steer.givenTo.length > 0 && steer.queuedFor.size + steer.awaitedBy.size === 0))
      ledger.unsettled.delete(steer);
    else ledger.unsettled.add(steer);
  };

  const path = pathOf(event);
  const updateAll = (change: (steer: SteerRecord) => void): void => {
    for (const { steer_id } of ledger.unsettled) update(steer_id, change);
  };
  // A cancelled branch may end with fan-outs of its own still open.
  const stopAwaiting = ({ awaitedBy }: SteerRecord): void => {
    for (const open of awaitedBy) if (enclosingPaths(fanOuts, open).includes(path)) awaitedBy.delete(open);
  };

  switch (event.event) {
    case "run.steer": {
      if (ledger.all.has(event.properties.steer_id)) return;
      const steer = {
        ...event.properties,
        actor: event.actor,
        buffered: false,
        queuedFor: new Set<string>(),
        givenTo: [],
        awaitedBy: new Set(event.properties.stage === undefined ? openPaths(fanOuts) : []),
        reached: new Set<string>(),
      };
      ledger.all.set(steer.steer_id, steer);
      ledger.unsettled.add(steer);
      return;
    }
    case "agent.steer.queued":
      update(event.properties.steer_id, (steer) => {
        steer.buffered = false;
        steer.queuedFor.add(stage);
      });
      return;
    case "agent.steer.kept":
      update(event.properties.steer_id, (steer) => {
        steer.refusedWithdrawals = (steer.refusedWithdrawals ?? 0) + 1;
      });
      return;
    case "agent.steer.buffered":
      update(event.properties.steer_id, (steer) => {
        steer.buffered = true;
        steer.kind = event.properties.kind;
      });
      return;
    case "agent.steering.injected":
      update(event.properties.steer_id, (steer) => {
        steer.queuedFor.delete(stage);
        steer.givenTo.push(stage);
        steer.deliveredSeq ??= event.seq;
        steer.awaitedBy.delete(path);
        for (const around of enclosingPaths(fanOuts, path)) steer.reached.add(around);
      });
      return;
    case "agent.steer.dropped":
      for (const id of event.properties.steer_ids) {
        update(id, (steer) => {
          steer.dropped = event.properties.reason;
          steer.queuedFor.clear();
        });
      }
      return;
    case "agent.steering.attached":
      ledger.attached.add(stage);
      return;
    case "agent.steering.detached":
      ledger.attached.delete(stage);
      updateAll((steer) => steer.queuedFor.delete(stage));
      return;
    case "parallel.started":
      updateAll(({ awaitedBy }) => {
        if (awaitedBy.delete(path)) for (const branch of openPaths(fanOuts, path)) awaitedBy.add(branch);
      });
      return;
    case "parallel.branch.completed":
      // A branch that an error stopped goes on when the run is resumed.
      if (!event.properties.error) updateAll(stopAwaiting);
      return;
    case "parallel.completed":
      updateAll((steer) => {
        stopAwaiting(steer);
        if (steer.stage === undefined && !steer.reached.has(path)) steer.awaitedBy.add(path);
      });
      return;
  }
}

export function statusOfSteer(steer: SteerRecord): SteerReceipt["status"] {
  if (steer.givenTo.length > 0) return "delivered";
  if (steer.dropped) return "dropped";
  if (steer.queuedFor.size > 0) return "queued";
  return steer.buffered ? "buffered" : "accepted";
}

export function receiptOf(steer: SteerRecord): SteerReceipt {
  const { steer_id, text, kind, givenTo, dropped, images } = steer;
  const status = statusOfSteer(steer);
  return {
    steer_id,
    text,
    kind,
    status,
    stages: [...givenTo],
    ...(status === "dropped" && { reason: dropped }),
    ...(images && { images }),
  };
}

export function isFinalStatus(status: SteerReceipt["status"]): boolean {
  return status === "delivered" || status === "dropped";
}

/** Whether a steer waits for the next round of this agent stage. */
export function hasSteerFor(ledger: SteerLedger, scope: Scope): boolean {
  const { stage_id = "" } = scope;
  return [...ledger.unsettled].some(
    ({ kind, givenTo, stage, awaitedBy }) =>
      kind !== "follow_up" &&
      !givenTo.includes(stage_id) &&
      (stage === undefined ? awaitedBy.has(pathOf(scope)) : selectorMatches(stage, stage_id)),
  );
}

/** The steers that would be lost if the run ended now. */
export function undeliveredSteers(ledger: SteerLedger): SteerRecord[] {
  return [...ledger.unsettled].filter(({ givenTo }) => givenTo.length === 0);
}

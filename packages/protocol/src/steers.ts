import type { SteerReceipt } from "./api.ts";
import type { EventDraft, Scope } from "./events.ts";
import { branchId } from "./ids.ts";
import type { Actor, DropReason, Steer } from "./shapes.ts";

export interface SteerRecord extends Steer {
  actor: Actor | undefined;
  buffered: boolean;
  /** Stages that will take it at their next round. */
  owedTo: Set<string>;
  /** Stages whose conversation has it. */
  givenTo: string[];
  /** The paths through the graph on which it has yet to meet an agent. Empty for a steer that names its stage. */
  awaitedBy: Set<string>;
  /** The branches, and those around them, in which some stage was given it. */
  reached: Set<string>;
  dropped?: DropReason;
  /** Withdrawals that found it handed to an external agent. */
  timesKept?: number;
}

/** What became of every steer of a run. The supervisor's receipts and the hub's decisions both read it. */
export interface SteerLedger {
  all: Map<string, SteerRecord>;
  /** Those that some stage may still be given, in order of acceptance. */
  unsettled: Set<SteerRecord>;
  attached: Set<string>;
  /** The paths that are under way or yet to start: the trunk, or the unfinished branches of its fan-outs. */
  paths: Set<string>;
  /** For each branch, the path that it left. */
  parents: Map<string, string>;
}

const TRUNK = "";

/** A child workflow stays on its parent's path. */
export function pathOf({ parallel_branch_id }: Scope): string {
  return parallel_branch_id ?? TRUNK;
}

export function emptyLedger(): SteerLedger {
  return { all: new Map(), unsettled: new Set(), attached: new Set(), paths: new Set([TRUNK]), parents: new Map() };
}

export function applyToLedger(ledger: SteerLedger, event: EventDraft): void {
  const stage = event.stage_id ?? "";
  const update = (id: string, change: (steer: SteerRecord) => void): void => {
    const steer = ledger.all.get(id);
    if (!steer) return;
    change(steer);
    if (steer.dropped || (steer.givenTo.length > 0 && steer.owedTo.size + steer.awaitedBy.size === 0))
      ledger.unsettled.delete(steer);
    else ledger.unsettled.add(steer);
  };

  const path = pathOf(event);
  const updateAll = (change: (steer: SteerRecord) => void): void => {
    for (const { steer_id } of ledger.unsettled) update(steer_id, change);
  };

  switch (event.event) {
    case "run.steer": {
      if (ledger.all.has(event.properties.steer_id)) return;
      const steer = {
        ...event.properties,
        actor: event.actor,
        buffered: false,
        owedTo: new Set<string>(),
        givenTo: [],
        awaitedBy: new Set(event.properties.stage === undefined ? ledger.paths : []),
        reached: new Set<string>(),
      };
      ledger.all.set(steer.steer_id, steer);
      ledger.unsettled.add(steer);
      return;
    }
    case "agent.steer.queued":
      update(event.properties.steer_id, (steer) => {
        steer.buffered = false;
        steer.owedTo.add(stage);
      });
      return;
    case "agent.steer.kept":
      update(event.properties.steer_id, (steer) => {
        steer.timesKept = (steer.timesKept ?? 0) + 1;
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
        steer.owedTo.delete(stage);
        steer.givenTo.push(stage);
        steer.awaitedBy.delete(path);
        for (let around: string | undefined = path; around !== undefined; around = ledger.parents.get(around))
          steer.reached.add(around);
      });
      return;
    case "agent.steer.dropped":
      for (const id of event.properties.steer_ids) {
        update(id, (steer) => {
          steer.dropped = event.properties.reason;
          steer.owedTo.clear();
        });
      }
      return;
    case "agent.steering.attached":
      ledger.attached.add(stage);
      return;
    case "agent.steering.detached":
      ledger.attached.delete(stage);
      updateAll((steer) => steer.owedTo.delete(stage));
      return;
    case "parallel.started": {
      const branches = Array.from({ length: event.properties.branch_count }, (_, index) => branchId(stage, index));
      for (const branch of branches) ledger.parents.set(branch, path);
      const split = (paths: Set<string>): void => {
        if (paths.delete(path)) for (const branch of branches) paths.add(branch);
      };
      split(ledger.paths);
      updateAll((steer) => split(steer.awaitedBy));
      return;
    }
    case "parallel.branch.completed": {
      // A branch that an error stopped goes on when the run is resumed.
      if (event.properties.error) return;
      // A cancelled branch may end with fan-outs of its own still open.
      const close = (paths: Set<string>): void => {
        for (const open of paths) if (isWithin(ledger, open, path)) paths.delete(open);
      };
      close(ledger.paths);
      updateAll((steer) => close(steer.awaitedBy));
      return;
    }
    case "parallel.completed": {
      const rejoin = (paths: Set<string>, isAwaited: boolean): void => {
        for (const open of paths) if (isWithin(ledger, open, path)) paths.delete(open);
        if (isAwaited) paths.add(path);
      };
      rejoin(ledger.paths, true);
      updateAll((steer) => rejoin(steer.awaitedBy, steer.stage === undefined && !steer.reached.has(path)));
      return;
    }
  }
}

function isWithin({ parents }: SteerLedger, path: string, outer: string): boolean {
  for (let around: string | undefined = path; around !== undefined; around = parents.get(around))
    if (around === outer) return true;
  return false;
}

export function statusOfSteer(steer: SteerRecord): SteerReceipt["status"] {
  if (steer.givenTo.length > 0) return "delivered";
  if (steer.dropped) return "dropped";
  if (steer.owedTo.size > 0) return "queued";
  return steer.buffered ? "buffered" : "accepted";
}

export function receiptOf(steer: SteerRecord): SteerReceipt {
  const { steer_id, text, kind, givenTo, dropped } = steer;
  const status = statusOfSteer(steer);
  return { steer_id, text, kind, status, stages: [...givenTo], ...(status === "dropped" && { reason: dropped }) };
}

export function isFinalStatus(status: SteerReceipt["status"]): boolean {
  return status === "delivered" || status === "dropped";
}

/** The steers that would be lost if the run ended now. */
export function undeliveredSteers(ledger: SteerLedger): SteerRecord[] {
  return [...ledger.unsettled].filter(({ givenTo }) => givenTo.length === 0);
}

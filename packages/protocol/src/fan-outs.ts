import type { EventDraft } from "./events.ts";
import { pathOf } from "./steers.ts";

interface FanOut {
  /** The path that it splits. */
  path: string;
  count: number;
  limit: number;
  firstSuccessWins: boolean;
  hasWinner: boolean;
  running: Set<string>;
  finished: Set<string>;
  /** Stopped by an error, until the run is resumed. */
  halted: Set<string>;
}

/** The fan-outs under way, by the id of their stage. */
export type FanOuts = Map<string, FanOut>;

export function applyToFanOuts(fanOuts: FanOuts, event: EventDraft): void {
  const branch = event.parallel_branch_id ?? "";
  const fanOut = fanOuts.get(event.parallel_group_id ?? "");
  switch (event.event) {
    case "parallel.started": {
      const { branch_count: count, max_parallel: limit, join_policy } = event.properties;
      const sets = { running: new Set<string>(), finished: new Set<string>(), halted: new Set<string>() };
      const firstSuccessWins = join_policy === "first_success";
      fanOuts.set(event.stage_id ?? "", {
        path: pathOf(event),
        count,
        limit,
        firstSuccessWins,
        hasWinner: false,
        ...sets,
      });
      return;
    }
    case "parallel.branch.started":
      fanOut?.running.add(branch);
      return;
    case "parallel.branch.completed":
      if (!fanOut) return;
      fanOut.running.delete(branch);
      (event.properties.error ? fanOut.halted : fanOut.finished).add(branch);
      fanOut.hasWinner ||= fanOut.firstSuccessWins && event.properties.status === "succeeded";
      return;
    case "parallel.completed":
      fanOuts.delete(event.stage_id ?? "");
      return;
    case "run.resumed":
      for (const { running, halted } of fanOuts.values()) {
        for (const id of halted) running.add(id);
        halted.clear();
      }
      return;
  }
}

/** Whether every path that is under way is among `waiting`, with no branch about to start or be cancelled. */
export function everyPathIsIn(fanOuts: FanOuts, waiting: ReadonlySet<string>, path = ""): boolean {
  if (waiting.has(path)) return true;
  const fanOut = [...fanOuts.values()].findLast((candidate) => candidate.path === path);
  if (!fanOut || fanOut.hasWinner) return false;
  const { running, finished, halted, count, limit } = fanOut;
  const hasRoomForMore = running.size < limit && running.size + finished.size + halted.size < count;
  return running.size > 0 && !hasRoomForMore && [...running].every((branch) => everyPathIsIn(fanOuts, waiting, branch));
}

import type { RunState, RunSummary, WatchedEvent } from "@fabro/protocol";
import { excerpt, GraphIndex, isFinished, usesModel } from "@fabro/protocol";
import type { GlobalOptions, Span } from "../../output.ts";
import { commandLineFor } from "../../self.ts";

export interface WatchOptions extends GlobalOptions {
  /** What SIGINT does to the run. Closing the terminal never does more than detach. */
  onInterrupt: "cancel" | "detach";
  /** Earlier events are read, but not shown again. */
  sinceSeq?: number;
  /** The run's work is pushed when it ends, whatever its settings say. */
  isPublished?: boolean;
}

/** One way of showing an attached run. In each call, `state` includes the latest event. */
export interface Watcher {
  show(event: WatchedEvent, state: RunState): void;
  /** Called after each event once the replay is over, so that questions closed long ago are not asked. */
  update(state: RunState): void;
  say(line: Span): void;
  close(): Promise<void> | void;
}

export function openingLines(run: RunSummary, { spec }: RunState, howToSteer: string): Span[] {
  const lines: Span[] = [[`Run ${run.run_id}  ${run.name ?? run.workflow_slug}`, "bold"]];
  if (run.goal) lines.push([`Goal: ${excerpt(run.goal, 200)}`]);
  if (!isFinished(run.status) && !run.dry_run && new GraphIndex(spec.graph).allNodes().some(usesModel))
    lines.push([howToSteer], [`  ${commandLineFor(`steer ${run.run_id} "your correction"`)}`, "cyan"]);
  return lines;
}

import { isContainer, type RunState, type StageActivity, type StageState, type StageStatus } from "@fabro/protocol";
import type { Span } from "./span.ts";
import { formatClock } from "./status.ts";

/** What the stage is waiting for, or undefined if it is working. */
export function waitOf(stage: StageState, { paused, openQuestions }: RunState): string | undefined {
  if ([...openQuestions].some(({ scope }) => scope.stage_id === stage.id)) return "waits for an answer";
  if (stage.held) return "interrupted, waits for a steer";
  return paused ? "paused" : undefined;
}

export function describeActivity(stage: StageState, state: RunState, activity: StageActivity | undefined): string {
  const wait = waitOf(stage, state);
  if (wait) return wait;
  if (stage.outage) return "waiting for the provider";
  if (stage.retrying || stage.status === "retrying") return "trying again";
  if (stage.openTools.size > 0) return `running ${[...new Set(stage.openTools.values())].join(", ")}`;
  if (activity?.reply) return "writing";
  if (activity?.thinking) return "thinking";
  if (stage.kind === "wait") return "waiting";
  return stage.kind === "agent" || stage.kind === "prompt" ? "working" : "running";
}

export function workingStages({ activeStages }: RunState): StageState[] {
  return [...activeStages].filter(({ kind }) => !isContainer(kind) && kind !== "start" && kind !== "exit");
}

const MARKS: Record<StageStatus, Span> = {
  running: ["●", "cyan"],
  retrying: ["↻", "yellow"],
  succeeded: ["✓", "green"],
  partially_succeeded: ["✓", "yellow"],
  failed: ["✗", "red"],
  skipped: ["-", "dim"],
  cancelled: ["⊘", "dim"],
};

/** A stage's symbol, and its current activity or final status. */
export function stageMarkAndText(
  stage: StageState,
  state: RunState,
  activity: StageActivity | undefined,
): { mark: Span; words: string } {
  if (!state.activeStages.has(stage)) return { mark: MARKS[stage.status], words: stage.status.replace("_", " ") };
  return {
    mark: waitOf(stage, state) ? ["‖", "yellow"] : MARKS[stage.status],
    words: describeActivity(stage, state, activity),
  };
}

export function timeOf(stage: StageState, { activeStages }: RunState): string {
  if (activeStages.has(stage)) return formatClock(Date.now() - Date.parse(stage.startedAt));
  return stage.durationMs === undefined ? "-" : formatClock(stage.durationMs);
}

export function shownStages({ stages }: RunState): StageState[] {
  return [...stages.values()].filter(({ kind }) => kind !== "start" && kind !== "exit");
}

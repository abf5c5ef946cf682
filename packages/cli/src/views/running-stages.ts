import type { Activity, StageActivity } from "@fabro/protocol/activity";
import { isContainer } from "@fabro/protocol/graph";
import type { RunState, StageState } from "@fabro/protocol/run-state";
import type { Span } from "../output.ts";
import type { Size } from "../terminal/terminal.ts";
import { lastRows, type Row } from "./cells.ts";
import { callTitle } from "./entries.ts";
import { formatClock, spentIn } from "./status.ts";

export const SPINNER_MS = 100;
const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const MOST_OUTPUT_ROWS = 8;
const MOST_THINKING_ROWS = 4;

/** What a stage that is not at work waits for. */
export function waitOf(stage: StageState, { paused, openQuestions }: RunState): string | undefined {
  if ([...openQuestions].some(({ scope }) => scope.stage_id === stage.id)) return "waits for an answer";
  if (stage.held) return "interrupted, waits for a steer";
  return paused ? "paused" : undefined;
}

export function doingOf(stage: StageState, state: RunState, activity: StageActivity | undefined): string {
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

export function statusRow(stage: StageState, state: RunState, activity: StageActivity | undefined): Row {
  const now = Date.now();
  const mark: Span = waitOf(stage, state)
    ? ["‖ ", "yellow"]
    : [`${SPINNER[Math.floor(now / SPINNER_MS) % SPINNER.length]} `, "cyan"];
  const facts = [formatClock(now - Date.parse(stage.startedAt)), ...spentIn(state, stage.id)];
  return [mark, [stage.id, "bold"], [` ${doingOf(stage, state, activity)}`], [` · ${facts.join(" · ")}`, "dim"]];
}

/** The end of what a stage is in the middle of. */
export function activityRows(activity: StageActivity | undefined, state: RunState, { width, height }: Size): Row[] {
  if (!activity || height <= 0) return [];
  const { thinking, reply, output, calls } = activity;
  const tail = (margin: string, span: Span, count: number): Row[] => lastRows([margin, "dim"], span, { width, count });
  const perCall = Math.min(MOST_OUTPUT_ROWS, Math.floor(height / calls.size) - 1);
  return [
    ...tail("  thinking: ", [thinking, "dim"], reply === "" ? height : MOST_THINKING_ROWS),
    ...tail("  ", [reply], height),
    ...tail("  │ ", [output, "dim"], height),
    ...[...calls.values()].flatMap((call): Row[] => [
      [["  ▸ ", "cyan"], ...callTitle(call, state)],
      ...tail("    │ ", [call.output, "dim"], perCall),
    ]),
  ].slice(-height);
}

export function workingStages({ activeStages }: RunState): StageState[] {
  return [...activeStages].filter(({ kind }) => !isContainer(kind) && kind !== "start" && kind !== "exit");
}

/** Each running stage in rows of its own. They share the height evenly, unless one is `picked`, which gets it all. */
export function runningRows(state: RunState, activity: Activity, { width, height }: Size, picked?: string): Row[] {
  const stages = workingStages(state);
  const isPicked = ({ id }: StageState): boolean => id === picked;
  if (stages.length > height) {
    const shown = [...stages.filter(isPicked), ...stages.filter((stage) => !isPicked(stage))].slice(
      0,
      Math.max(0, height - 1),
    );
    const more: Row = [[`  and ${stages.length - shown.length} more stages`, "dim"]];
    return [...shown.map((stage) => statusRow(stage, state, activity.get(stage.id))), more];
  }
  const sharing = stages.some(isPicked) ? stages.filter(isPicked) : stages;
  const room = Math.floor((height - stages.length) / sharing.length);
  return stages.flatMap((stage) => {
    const status = statusRow(stage, state, activity.get(stage.id));
    const body = activityRows(activity.get(stage.id), state, { width, height: sharing.includes(stage) ? room : 0 });
    // On the trunk the text follows on from the scrollback, and stays in place when it joins it.
    return stage.scope.parallel_branch_id === undefined ? [...body, status] : [status, ...body];
  });
}

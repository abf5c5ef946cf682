import { describeActivity, formatClock, spentIn, waitOf, workingStages } from "@fabro/format";
import { type Activity, excerpt, plural, type RunState, type StageActivity, type StageState } from "@fabro/protocol";
import type { Span } from "../output.ts";
import type { Size } from "../tui/terminal/terminal.ts";
import { lastRows, type Row } from "./cells.ts";
import { callTitle } from "./entries.ts";

export const SPINNER_MS = 100;
const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const MAX_OUTPUT_ROWS = 8;
const MAX_THINKING_ROWS = 4;

function statusRow(stage: StageState, state: RunState, activity: StageActivity | undefined): Row {
  const now = Date.now();
  const mark: Span = waitOf(stage, state)
    ? ["‖ ", "yellow"]
    : [`${SPINNER[Math.floor(now / SPINNER_MS) % SPINNER.length]} `, "cyan"];
  const facts = [formatClock(now - Date.parse(stage.startedAt)), ...spentIn(state, stage.id)];
  return [
    mark,
    [stage.id, "bold"],
    [` ${describeActivity(stage, state, activity)}`],
    [` · ${facts.join(" · ")}`, "dim"],
  ];
}

/** What the agent is doing and will do next, so that a person can steer before the wrong step. */
function planRows({ plan = [] }: StageState): Row[] {
  const open = plan.filter(({ status }) => status !== "completed");
  const now = open.find(({ status }) => status === "in_progress") ?? open[0];
  if (!now) return [];
  const next = open.find((item) => item !== now);
  const count = `  plan ${plan.length - open.length + 1} of ${plan.length}: `;
  return [[[count, "dim"], [excerpt(now.content, 80)], [next ? `, then ${excerpt(next.content, 80)}` : "", "dim"]]];
}

/** The last rows of a stage's live output: thinking, reply, command output and open tool calls. */
export function activityRows(activity: StageActivity | undefined, state: RunState, { width, height }: Size): Row[] {
  if (!activity || height <= 0) return [];
  const { thinking, reply, output, calls } = activity;
  const tail = (margin: string, span: Span, count: number): Row[] => lastRows([margin, "dim"], span, { width, count });
  const perCall = Math.min(MAX_OUTPUT_ROWS, Math.floor(height / calls.size) - 1);
  return [
    ...tail("  thinking: ", [thinking, "dim"], reply === "" ? height : MAX_THINKING_ROWS),
    ...tail("  ", [reply], height),
    ...tail("  │ ", [output, "dim"], height),
    ...[...calls.values()].flatMap((call): Row[] => [
      [["  ▸ ", "cyan"], ...callTitle(call, state)],
      ...tail("    │ ", [call.output, "dim"], perCall),
    ]),
  ].slice(-height);
}

/** Each running stage in rows of its own. They share the height evenly, unless one is `picked`, which gets it all. */
export function runningRows(state: RunState, activity: Activity, { width, height }: Size, picked?: string): Row[] {
  const all = workingStages(state);
  const isPicked = ({ id }: StageState): boolean => id === picked;
  const stages = all.some(isPicked)
    ? all.filter(isPicked)
    : all.slice(0, Math.max(0, all.length > height ? height - 1 : height));
  const more: Row[] =
    stages.length < all.length ? [[[`  and ${plural(all.length - stages.length, "more stage")}`, "dim"]]] : [];
  const room = Math.floor((height - more.length) / stages.length) - 1;
  const rows = stages.flatMap((stage) => {
    const status = statusRow(stage, state, activity.get(stage.id));
    const plan = room > 0 ? planRows(stage) : [];
    const body = activityRows(activity.get(stage.id), state, { width, height: room - plan.length });
    // Outside a parallel branch the text sits right below the scrollback, so it does not move when it is final.
    return stage.scope.parallel_branch_id === undefined ? [...body, ...plan, status] : [status, ...plan, ...body];
  });
  return [...rows, ...more];
}

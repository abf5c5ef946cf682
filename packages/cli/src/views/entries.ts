import { type DiffLine, diffOfCall, linesFor, marginOf, stepLabel } from "@fabro/format";
import type { Activity, JournalEvent, OpenCall, PropertiesOf, RunState } from "@fabro/protocol";
import { callOf, plural, subjectOf, wasCut, workingDirectoryOf } from "@fabro/protocol";
import type { Span, Style } from "../output.ts";
import { clip, firstRows, hanging, linesOf, paragraph, type Row, widthOf } from "./cells.ts";

/** The rows that an event adds to the scrollback, laid out for a width. */
export type Entry = (width: number) => Row[];

const MAX_ROWS = { thinking: 4, steer: 12, diff: 24, diffLine: 3, tool: 4, command: 20 };
export const DIFF_MARKS: Record<DiffLine["kind"], [mark: string, style: Style]> = {
  added: ["+ ", "green"],
  removed: ["- ", "red"],
  context: ["  ", "dim"],
  gap: ["⋮ ", "dim"],
};

interface Layout {
  state: RunState;
  margin: string;
  maxRows: typeof MAX_ROWS;
  verbose: boolean;
}

export function callTitle({ name, arguments: args, isFromSubAgent }: OpenCall, { spec }: RunState): Row {
  return [[`${isFromSubAgent ? "↳ " : ""}${name} `, "bold"], [subjectOf(args, workingDirectoryOf(spec))]];
}

function outputRows(margin: string, output: string, maxRows: number, width: number): Row[] {
  const lines = output.trim() === "" ? [] : linesOf(output);
  const rowOf = (text: string): Row => [
    [`${margin}│ `, "dim"],
    [text, "dim"],
  ];
  if (maxRows === Number.POSITIVE_INFINITY) return lines.map(rowOf);
  // If the output was truncated before it was stored, the number of earlier lines is unknown.
  const earlier = wasCut(output) ? "earlier lines" : plural(lines.length - maxRows + 1, "earlier line");
  const skipped = lines.length > maxRows ? [`… ${earlier}`] : [];
  return [...skipped, ...lines.slice(skipped.length - maxRows)].map((line) => clip(rowOf(line), width));
}

function ofCall(call: OpenCall, result: PropertiesOf<"agent.tool.completed">, layout: Layout, step: string): Entry {
  const { margin, maxRows, state, verbose } = layout;
  const mark: Span = result.is_error ? ["✗ ", "red"] : ["✓ ", "green"];
  const inner: Span = [`${margin}  `, "dim"];
  return (width) => {
    const title: Row = [
      ...clip([[margin, "dim"], mark, ...callTitle(call, state)], width - step.length),
      [step, "dim"],
    ];
    const diff = result.is_error ? [] : diffOfCall(call.arguments);
    const changes = diff.slice(0, maxRows.diff).flatMap(({ kind, text }) => {
      const [sign, style] = DIFF_MARKS[kind];
      const rows = firstRows(paragraph([""], [text, style], width - widthOf(inner[0] + sign)), maxRows.diffLine, [""]);
      return hanging([[sign, style]], rows).map((row): Row => [inner, ...row]);
    });
    if (diff.length > maxRows.diff)
      changes.push([inner, [`… ${plural(diff.length - maxRows.diff, "more line")}`, "dim"]]);
    if (diff.length > 0) return [title, ...changes];
    // The last lines of a file read or a search are of little use, so they are hidden by default.
    const showsOutput = verbose || result.is_error || result.tool_name === "shell";
    return [title, ...(showsOutput ? outputRows(inner[0], result.output, maxRows.tool, width) : [])];
  };
}

function ofReply({ text, content }: PropertiesOf<"agent.message">, { margin, maxRows }: Layout): Entry {
  const thinking = content.flatMap((part) => (part.type === "reasoning" ? part.text : [])).join("\n");
  const label: Span = [`${margin}thinking: `, "dim"];
  return (width) => [
    ...(thinking.trim() ? firstRows(paragraph(label, [thinking.trim(), "dim"], width), maxRows.thinking, label) : []),
    ...(text.trim() ? paragraph([margin, "dim"], [text.replace(/^\s*\n/, "")], width) : []),
  ];
}

function ofLines(lines: readonly Span[], margin: string): Entry {
  return (width) =>
    lines.flatMap(([text, style]) => {
      const indent = text.startsWith(margin) ? margin : (/^ */.exec(text)?.[0] ?? "");
      return paragraph([indent, "dim"], [text.slice(indent.length), style], width);
    });
}

/** `state` includes the event, and `activity` does not yet. */
export function entryFor(
  event: JournalEvent,
  state: RunState,
  activity: Activity,
  verbose: boolean,
): Entry | undefined {
  const margin = marginOf(event);
  const all = Number.POSITIVE_INFINITY;
  const maxRows = verbose ? { thinking: all, steer: all, diff: all, diffLine: all, tool: all, command: all } : MAX_ROWS;
  const layout = { state, margin, maxRows, verbose };
  switch (event.event) {
    // These are shown in the live area instead, while they are pending.
    case "agent.tool.started":
    case "run.steer":
    case "agent.steer.buffered":
      return undefined;
    case "agent.message":
      return event.parent_session_id === undefined ? ofReply(event.properties, layout) : undefined;
    case "agent.tool.completed": {
      const call = callOf(activity, event);
      return call && ofCall(call, event.properties, layout, stepLabel(state.stages.get(event.stage_id ?? "")));
    }
    case "command.completed":
      return (width) => outputRows(margin, event.properties.output, maxRows.command, width);
    case "agent.steering.injected": {
      const { kind, text } = event.properties;
      const said = `${kind === "append" ? "steer" : kind.replace("_", "-")} delivered to ${event.stage_id}: ${text}`;
      const before: Span = [`${margin}» `, "magenta"];
      return (width) => firstRows(paragraph(before, [said, "magenta"], width), maxRows.steer, before);
    }
    case "interview.completed":
    case "interview.timeout":
      return ofLines([[`  ? ${event.properties.question}`], ...linesFor(event, state, verbose)], margin);
    default: {
      const lines = linesFor(event, state, verbose);
      return lines.length > 0 ? ofLines(lines, margin) : undefined;
    }
  }
}

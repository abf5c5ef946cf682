import { excerpt, formatDuration, formatUsd, subjectOf, type WatchedEvent } from "@fabro/protocol";
import type { Span, Style } from "../output.ts";

const MAX_VALUE_LENGTH = 120;
/** Properties that are internal, or that repeat another. */
const HIDDEN_FIELDS =
  /^(?:visit|index|pid|start_time|format_version|workflow_source|run_dir|tool_call_id|answer_id|max_attempts|language|\w+_bytes|is_jump|\w+_sha|no_verdict|stopped|action|count)$/;
/** The first of these properties that an event has is shown first, without its name. */
const MAIN_FIELDS = ["message", "error", "text", "question", "script", "delta", "output"];

function styleOf(name: string): Style | undefined {
  if (/failed|error|dropped|timeout/.test(name)) return "red";
  if (/steer|^interview\.|interrupt/.test(name)) return "magenta";
  return /^(?:run|stage)\./.test(name) ? "bold" : undefined;
}

function detailsOf(event: WatchedEvent): string {
  if (event.event === "agent.tool.started")
    return `${event.properties.tool_name} ${subjectOf(event.properties.arguments)}`;
  const given: Record<string, unknown> = { ...event.properties };
  if (event.event === "stage.failed") given.error = event.properties.failure?.message;
  if (event.event === "command.started") given.command = undefined;
  const mainField = MAIN_FIELDS.find((name) => given[name]);
  const others = Object.entries(given)
    .filter(
      ([name, value]) =>
        name !== mainField && !HIDDEN_FIELDS.test(name) && typeof value !== "object" && (value || value === 0),
    )
    .map(([name, value]) => {
      if (name === "duration_ms") return `took=${formatDuration(Number(value))}`;
      if (name === "total_usd_micros") return `cost=${formatUsd(Number(value))}`;
      if (name === "cost_usd_nanos") return `cost=${formatUsd(Number(value) / 1000)}`;
      const text = excerpt(String(value), MAX_VALUE_LENGTH / 2);
      return `${name}=${text.includes(" ") ? `"${text}"` : text}`;
    });
  return [...(mainField ? [`"${excerpt(String(given[mainField]), MAX_VALUE_LENGTH)}"`] : []), ...others].join(" ");
}

/** One line: the local time, sequence number, event name, stage and main properties. */
export function prettyEvent(event: WatchedEvent): Span[] {
  const lead = `${new Date(event.ts).toTimeString().slice(0, 8)} ${String(event.seq ?? "").padStart(4)}  `;
  const stage: Span[] = event.stage_id ? [[`${excerpt(event.stage_id, 80)} `, "cyan"]] : [];
  return [[lead, "dim"], [`${event.event} `.padEnd(24), styleOf(event.event)], ...stage, [detailsOf(event)]];
}

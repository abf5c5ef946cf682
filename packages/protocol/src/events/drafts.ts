import { newEventId } from "../ids.ts";
import type { SteerRecord } from "../state/steer-ledger.ts";
import type { EventDraft, PropertiesOf, Scope } from "./events.ts";
import type { DropReason } from "./values.ts";

export function stamp<Draft extends object>(
  runId: string,
  draft: Draft,
): Draft & { id: string; ts: string; run_id: string } {
  return { id: newEventId(), ts: new Date().toISOString(), run_id: runId, ...draft };
}

export function notice(level: PropertiesOf<"run.notice">["level"], code: string, message: string): EventDraft {
  return { event: "run.notice", properties: { level, code, message } };
}

export function steersDropped(steers: readonly SteerRecord[], reason: DropReason): EventDraft {
  return {
    event: "agent.steer.dropped",
    actor: steers.length === 1 ? steers[0]?.actor : undefined,
    properties: { steer_ids: steers.map(({ steer_id }) => steer_id), count: steers.length, reason },
  };
}

/** The part of an event's envelope that says which stage it belongs to. */
export function stageScopeOf(scope: Scope): Scope {
  const { node_id, node_label, stage_id, parallel_group_id, parallel_branch_id, lane_id } = scope;
  return { node_id, node_label, stage_id, parallel_group_id, parallel_branch_id, lane_id };
}

export function msSince(timestamp: string): number {
  return Math.max(0, Date.now() - Date.parse(timestamp));
}

/** The inverse of `filesWrittenBy`. */
export function asFilesWritten(paths: string[]): { file_written?: string; files_written?: string[] } {
  return { file_written: paths.at(-1), files_written: paths.length > 1 ? paths : undefined };
}

export function filesWrittenBy({ file_written, files_written }: PropertiesOf<"agent.tool.completed">): string[] {
  return files_written ?? (file_written ? [file_written] : []);
}

import type { RunSummary } from "@fabro/protocol/api";
import { isFinished } from "@fabro/protocol/status";
import { formatDuration } from "@fabro/protocol/text";

export function describeStatus({ status, pending_control, error, passed_cap, active_stages }: RunSummary): string {
  if (error && !isFinished(status)) return `${status.kind} (cannot write)`;
  if (pending_control) return pending_control === "cancel" ? "cancelling" : "pausing";
  if (status.kind === "failed" && status.reason === "cancelled") return "cancelled";
  if (status.kind === "succeeded" && status.reason === "partial_success") return "succeeded (partly)";
  if (passed_cap) return "paused (cap)";
  if (status.kind === "running" && active_stages.some(({ outage }) => outage)) return "waiting (provider)";
  if (status.kind === "blocked") return "blocked (question)";
  return status.kind === "dead" ? "dead (damaged)" : status.kind;
}

/** What a status is too short to say. */
export function reasonsToWait({ passed_cap, active_stages }: RunSummary): string[] {
  const outages = active_stages
    .flatMap(({ outage }) => outage ?? [])
    .slice(0, 1)
    .map(({ error, next_try_at }) => {
      const ms = Date.parse(next_try_at) - Date.now();
      return `${error} ${ms > 0 ? `Next try in ${formatDuration(ms)}.` : "Trying again now."}`;
    });
  return passed_cap ? [`${passed_cap} Raise it with fabro unpause.`, ...outages] : outages;
}

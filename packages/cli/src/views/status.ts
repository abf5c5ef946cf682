import type { RunSummary } from "@fabro/protocol/api";
import { isFinished } from "@fabro/protocol/status";

export function describeStatus({ status, pending_control, error }: RunSummary): string {
  if (error && !isFinished(status)) return `${status.kind} (cannot write)`;
  if (pending_control) return pending_control === "cancel" ? "cancelling" : "pausing";
  if (status.kind === "failed" && status.reason === "cancelled") return "cancelled";
  if (status.kind === "succeeded" && status.reason === "partial_success") return "succeeded (partly)";
  if (status.kind === "blocked") return "blocked (question)";
  return status.kind === "dead" ? "dead (damaged)" : status.kind;
}

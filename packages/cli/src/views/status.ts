import type { RunSummary } from "@fabro/protocol/api";
import { formatTokens, formatUsd, microsOf } from "@fabro/protocol/billing";
import type { RunState } from "@fabro/protocol/run-state";
import { elapsedOf, needsPerson } from "@fabro/protocol/standing";
import { isFinished } from "@fabro/protocol/status";
import { excerpt, formatDuration } from "@fabro/protocol/text";
import type { Span } from "../output.ts";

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

/** Nothing, until something is spent. */
export function describeSpending(tokens: number, micros: number | null): string[] {
  return tokens === 0 && micros === 0
    ? []
    : [`${formatTokens(tokens)} tokens`, micros === null ? "cost unknown" : formatUsd(micros)];
}

export function spentIn({ billing }: RunState, stageId: string): string[] {
  const spending = billing.byStage.get(stageId);
  return spending ? describeSpending(spending.tokens.total_tokens, microsOf(spending)) : [];
}

/** For a clock that is watched, where fractions would only flicker. */
export function formatClock(ms: number): string {
  return ms < 1000 ? "0s" : formatDuration(ms - (ms % 1000));
}

/** A symbol as well as a colour, for those who see none. */
export function markOf(run: RunSummary): Span {
  const { status } = run;
  if (run.open_questions.length > 0 && needsPerson(run)) return ["?", "yellow"];
  if (needsPerson(run)) return run.error ? ["!", "red"] : ["‖", "yellow"];
  if (status.kind === "succeeded") return ["✓", status.reason === "completed" ? "green" : "yellow"];
  if (status.kind === "failed") return status.reason === "cancelled" ? ["⊘", "dim"] : ["✗", "red"];
  return status.kind === "running" ? ["●", "cyan"] : ["○", "dim"];
}

/** Its name, state, time and spending. */
export function headline(run: RunSummary): Span[] {
  const [symbol, style] = markOf(run);
  const elapsed = elapsedOf(run, Date.now());
  const facts = [
    describeStatus(run),
    ...(elapsed === null ? [] : [formatClock(elapsed)]),
    ...describeSpending(run.total_tokens, run.total_usd_micros),
  ];
  return [
    [`${symbol} `, style],
    [excerpt(run.name ?? run.workflow_slug, 24), "bold"],
    [` · ${facts.join(" · ")}`, "dim"],
  ];
}

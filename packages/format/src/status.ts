import type { RunState, RunSummary } from "@fabro/protocol";
import {
  excerpt,
  formatDuration,
  formatTokens,
  formatUsd,
  isContainer,
  isFinished,
  microsOf,
  statusWord,
} from "@fabro/protocol";
import { elapsedOf, needsPerson } from "./run-order.ts";
import type { Span } from "./span.ts";

export function describeStatus({
  status,
  pending_control,
  error,
  passed_cap,
  loop,
  active_stages,
  awaits_machine,
  held_by_parent,
}: RunSummary): string {
  if (error && !isFinished(status)) return `${status.kind} (cannot write)`;
  // Nothing runs at a question, so there is nothing left to stop.
  if (pending_control === "pause" && status.kind === "blocked") return "paused";
  if (pending_control) return pending_control === "cancel" ? "cancelling" : "pausing";
  if (status.kind === "failed" && status.reason === "cancelled") return "cancelled";
  if (status.kind === "succeeded" && status.reason === "partial_success") return "succeeded (partly)";
  if (held_by_parent && status.kind === "paused") return "paused (parent)";
  if (passed_cap) return "paused (cap)";
  if (loop) return "paused (loop)";
  if (awaits_machine) return "waiting (machine)";
  if (status.kind === "running" && active_stages.some(({ outage }) => outage)) return "waiting (provider)";
  if (status.kind === "blocked") return "blocked (question)";
  return status.kind === "dead" ? "dead (damaged)" : status.kind;
}

/** Explains why a run is paused or waiting, in more detail than its status. */
export function reasonsToWait({ passed_cap, loop, active_stages, held_by_parent }: RunSummary): string[] {
  if (held_by_parent) return [held_by_parent];
  const outages = active_stages
    .flatMap(({ outage }) => outage ?? [])
    .slice(0, 1)
    .map(({ error, next_try_at }) => {
      const ms = Date.parse(next_try_at) - Date.now();
      return `${error} ${ms > 0 ? `Next try in ${formatDuration(ms)}.` : "Trying again now."}`;
    });
  return [
    ...(passed_cap ? [`${passed_cap} Raise the cap with fabro unpause.`] : []),
    ...(loop ? [`${loop} Correct it with fabro steer, then run fabro unpause.`] : []),
    ...outages,
  ];
}

/** Empty until something is spent. */
export function describeSpending(tokens: number, micros: number | null, isEstimate?: boolean): string[] {
  return tokens === 0 && micros === 0
    ? []
    : [`${formatTokens(tokens)} tokens`, micros === null ? "cost unknown" : formatUsd(micros, isEstimate)];
}

export function spentIn({ billing }: RunState, stageId: string): string[] {
  const spending = billing.byStage.get(stageId);
  return spending ? describeSpending(spending.tokens.total_tokens, microsOf(spending), spending.tokens.estimated) : [];
}

/** Whole seconds only, since fractions would flicker in a live display. */
export function formatClock(ms: number): string {
  return ms < 1000 ? "0s" : formatDuration(ms - (ms % 1000));
}

/** Each status has a symbol as well as a colour, for displays without colour. */
export function markOf(run: RunSummary): Span {
  const { status } = run;
  if (run.open_questions.length > 0 && needsPerson(run)) return ["?", "yellow"];
  if (needsPerson(run)) return run.error ? ["!", "red"] : ["‖", "yellow"];
  if (status.kind === "succeeded") return ["✓", status.reason === "completed" ? "green" : "yellow"];
  if (status.kind === "failed") return status.reason === "cancelled" ? ["⊘", "dim"] : ["✗", "red"];
  return status.kind === "running" ? ["●", "cyan"] : ["○", "dim"];
}

/** A run's name, status, elapsed time and spending. */
export function headline(run: RunSummary): Span[] {
  const [symbol, style] = markOf(run);
  const elapsed = elapsedOf(run, Date.now());
  const facts = [
    describeStatus(run),
    ...(elapsed === null ? [] : [formatClock(elapsed)]),
    ...describeSpending(run.total_tokens, run.total_usd_micros, run.estimated),
  ];
  return [
    [`${symbol} `, style],
    [excerpt(run.name ?? run.workflow_slug, 24), "bold"],
    [` · ${facts.join(" · ")}`, "dim"],
  ];
}

/** As `describeStatus`, but what waits for a person comes first. */
export function briefStatus(run: RunSummary): string {
  if (run.open_questions.length > 0) return describeStatus(run).startsWith("paused") ? "question, paused" : "question";
  return run.status.kind === "running" && run.active_stages.some(({ held }) => held)
    ? "interrupted"
    : describeStatus(run);
}

export function briefStages({ active_stages }: RunSummary): string {
  const [first, ...others] = active_stages.filter(({ handler_type }) => !isContainer(handler_type));
  return (first?.stage_id ?? "") + (others.length > 0 ? ` +${others.length}` : "");
}

/** The text that a filter is matched against. */
export function searchTextOf(run: RunSummary): string {
  return [
    run.name,
    run.workflow_slug,
    run.run_id,
    briefStatus(run),
    briefStages(run),
    run.title,
    run.goal,
    run.repository.name,
  ]
    .concat(Object.entries(run.labels).map((label) => label.join("=")))
    .join(" ");
}

export function matchesFilter(words: string, filter: string): boolean {
  const text = words.toLowerCase();
  return filter
    .toLowerCase()
    .split(" ")
    .every((wanted) => text.includes(wanted));
}

/** Why the run failed, or why it is waiting for something other than an answer. */
export function problemOf(run: RunSummary): string | undefined {
  const status = run.status.kind === "archived" ? run.status.prior : run.status;
  return statusWord(status) === "cancelled" ? undefined : (run.error?.message ?? reasonsToWait(run)[0]);
}

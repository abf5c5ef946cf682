import { isFinished, type RunSummary } from "@fabro/protocol";

export const DAY_MS = 86_400_000;

/** Whether `fabro unpause` would let the run continue. */
export function isHeld({ status, pending_control, active_stages }: RunSummary): boolean {
  return status.kind === "paused" || pending_control === "pause" || active_stages.some(({ held }) => held);
}

/** Whether the run has an open question, or cannot continue until someone acts. */
export function needsPerson(run: RunSummary): boolean {
  if (isFinished(run.status)) return run.status.kind === "dead";
  return run.open_questions.length > 0 || run.error !== null || isHeld(run);
}

/** Runs with questions, then others that need a person, then active, then finished. Newest first in each group. */
export function byUrgency(runs: Iterable<RunSummary>): RunSummary[] {
  const rankOf = (run: RunSummary): number => {
    if (needsPerson(run)) return run.open_questions.length > 0 ? 3 : 2;
    return isFinished(run.status) ? 0 : 1;
  };
  const keyed = [...runs].map((run) => ({ run, key: `${rankOf(run)}${run.created_at}${run.run_id}` }));
  return withGroupsTogether(keyed.sort((a, b) => (a.key < b.key ? 1 : -1)).map(({ run }) => run));
}

/** Moves each group's attempts, in their order, to where the first of them stands. */
export function withGroupsTogether(runs: readonly RunSummary[]): RunSummary[] {
  const groups = new Map<string, RunSummary[]>();
  for (const run of runs) {
    const key = run.group?.id ?? `run ${run.run_id}`;
    groups.set(key, [...(groups.get(key) ?? []), run]);
  }
  return [...groups.values()].flatMap((group) =>
    group.sort((a, b) => (a.group?.attempt ?? 0) - (b.group?.attempt ?? 0)),
  );
}

/** Whether `run` has taken over from `source`, by a continuation or an undo. A fork goes on beside its source. */
export function carriesOn(run: RunSummary, source: RunSummary): boolean {
  return run.forked_from === source.run_id && (run.is_continuation || run.inherited !== undefined);
}

export function elapsedOf({ duration_ms, stopped_ms = 0, start_time, status }: RunSummary, now: number): number | null {
  if (duration_ms !== null || start_time === null || isFinished(status)) return duration_ms;
  return Math.max(0, now - Date.parse(start_time) - stopped_ms);
}

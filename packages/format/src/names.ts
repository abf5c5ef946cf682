import { type Conflict, type DropReason, type RunSummary, shortId } from "@fabro/protocol";

export const DROP_REASONS: Record<DropReason, string> = {
  queue_full: "newer steers took its place (queue_full)",
  run_ended: "the run ended before any stage took it (run_ended)",
  withdrawn: "it was withdrawn",
  undo_refused: "the undo that it came with was refused",
};

export function nameOf(run: RunSummary): string {
  return `run ${shortId(run.run_id)} (${listedNameOf(run)})`;
}

/** For a list of runs. */
export function listedNameOf({ name, workflow_slug, group, parent }: RunSummary): string {
  const own = name ?? workflow_slug;
  if (parent?.depth) return `${own}, child of ${shortId(parent.run_id)}`;
  return group ? `${group.attempt}/${group.size} ${[own, group.agent].filter(Boolean).join(" ")}` : own;
}

const CONFLICT_KINDS: Record<Conflict["kind"], string> = {
  lines: "conflict markers",
  deleted: "deleted on one side and changed on the other; the changed file is there",
  whole_file: "could not be merged, and is as it was",
};

/** A line for each. */
export function describeConflicts(conflicts: readonly Conflict[]): string {
  return conflicts.map(({ path, kind }) => `  ${path}: ${CONFLICT_KINDS[kind]}`).join("\n");
}

import { type DropReason, type RunSummary, shortId } from "@fabro/protocol";

export const DROP_REASONS: Record<DropReason, string> = {
  queue_full: "newer steers took its place (queue_full)",
  run_ended: "the run ended before any stage took it (run_ended)",
  withdrawn: "it was withdrawn",
  undo_refused: "the undo that it came with was refused",
};

export function nameOf(run: RunSummary): string {
  return `run ${shortId(run.run_id)} (${run.name ?? run.workflow_slug})`;
}

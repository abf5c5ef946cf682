// The wording and numbers that the terminal and the browser both show. It does no I/O.
export { type DiffLine, diffOfCall, diffOfFile, diffOfFiles, mayHoldSecrets } from "./edit-diff.ts";
export { plain } from "./escapes.ts";
export { describeComments, linesFor, marginOf, stepLabel } from "./event-lines.ts";
export { inertOnGitHub } from "./github-text.ts";
export { DROP_REASONS, describeConflicts, listedNameOf, nameOf } from "./names.ts";
export { byUrgency, carriesOn, DAY_MS, elapsedOf, isHeld, needsPerson, withGroupsTogether } from "./run-order.ts";
export type { Span, Style } from "./span.ts";
export { describeActivity, shownStages, stageMarkAndText, timeOf, waitOf, workingStages } from "./stages.ts";
export {
  briefStages,
  briefStatus,
  describeSpending,
  describeStatus,
  formatClock,
  headline,
  markOf,
  matchesFilter,
  problemOf,
  reasonsToWait,
  searchTextOf,
  spentIn,
} from "./status.ts";
export { describeUndo, nameSteps, undoHeadline } from "./undo.ts";

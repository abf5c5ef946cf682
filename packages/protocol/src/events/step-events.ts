import * as z from "zod";
import { Count } from "./values.ts";

const Text = z.string();
const Strings = z.array(Text);
export const StepNumber = z.int().positive();
const SnapshotId = z.string().regex(/^[0-9a-f]{40,64}$/);
/** The directory name of an isolated branch. Absent for the run's own workspace. */
const working_tree = Text.optional();

/** What changed between two snapshots, while a step's calls ran. */
export const StepChange = z.object({
  step: StepNumber,
  before: SnapshotId,
  after: SnapshotId,
  /** Up to 1,000 paths, or all of them if `overlap` is set. */
  files: Strings,
  /** The ignored files and directories that were changed, moved or deleted, and where any were moved to. */
  ignored: Strings.optional(),
  /** Another branch ran calls meanwhile, so only `files` count. They are this step's own, or may be either's. */
  overlap: z.enum(["own_files", "shared_files"]).optional(),
});
export type StepChange = z.infer<typeof StepChange>;

/** What an undo did. Each list holds 1,000 entries at most. */
export const UndoResult = z.object({
  from_step: StepNumber,
  steps: z.array(StepNumber),
  files: Strings,
  /** The shell commands of the undone steps, whose effects outside the workspace remain. */
  commands: Strings,
  /** Files that the steps changed and that stay as they are: too large, ignored, or blocked by another file. */
  not_restored: Strings,
  /** The steps' commits stay in the history, because someone else has moved it on since. */
  kept_commits: z.boolean().optional(),
  /** Commits, branches, tags or stashes were taken back. */
  reversed_refs: z.boolean().optional(),
  /** Files with changes by others that a forced undo took back. */
  others_changes: Strings.optional(),
});
export type UndoResult = z.infer<typeof UndoResult>;

/** With `new_run_id` the undo is a linked run, and this run is cancelled. */
export const UndoOrder = z.object({
  undo_id: Text,
  from_step: StepNumber.optional(),
  force: z.boolean().optional(),
  new_run_id: Text.optional(),
});

/** A worker's events about snapshots of steps, and about undoing steps. */
export const stepEvents = {
  "snapshot.taken": z.object({
    working_tree,
    snapshot: SnapshotId,
    changes: z.array(StepChange).optional(),
    /** The steps whose calls may change files from here to the next snapshot. */
    open_steps: z.array(StepNumber).optional(),
    /** How many files the run has changed so far. */
    files_changed: Count.optional(),
  }),
  "snapshot.failed": z.object({ working_tree, steps: z.array(StepNumber), error: Text }),
  /** From here on files may have changed, so the undo is finished whatever happens to the worker. */
  "undo.started": z.object({ undo_id: Text, from_step: StepNumber, snapshot: SnapshotId }),
  /** `text` is the note that takes the steps' place in the conversation. */
  "undo.completed": UndoResult.extend({ undo_id: Text, text: Text }),
  "undo.refused": z.object({ undo_id: Text, code: z.enum(["undo_conflict", "undo_unavailable"]), message: Text }),
};

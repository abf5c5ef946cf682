// A run's workspace: creating it, checkpoints, its diff, undoing steps, applying it to the user's checkout, and deleting it.

export { applyWork } from "./apply/apply.ts";
export { type FileOutcome, isApplied, undoApply } from "./apply/undo.ts";
export { childBaseOf } from "./base/child-base.ts";
export { committedPartOf } from "./base/work-base.ts";
export {
  baseOf,
  isIgnoredDirectory,
  isRepositoryOf,
  uncommittedFilesIn,
} from "./checkout.ts";
export { checkWorkIsSaved, deleteWorkspace, freeUnchangedCopies } from "./cleanup.ts";
export { checkNoMarkersLeft } from "./conflicts.ts";
export { Copier } from "./copies/copier.ts";
export { relocateEnvironment } from "./copies/variables.ts";
export { addPatches, countChanges, type FilePatch, type TreePair } from "./file-diffs.ts";
export { type FileVersion, MAX_VERSION_BYTES, versionOnDisk, versionsInDiff } from "./file-versions.ts";
export { isRepository } from "./files.ts";
export { commitRound, needsMessage } from "./landing/commit-round.ts";
export { advanceBranch, committedRound, planLocalCommit } from "./landing/local-commit.ts";
export { followBranch, planPush, type Round, type RoundPlan, type RoundRequest } from "./landing/round.ts";
export { type UpdateOutcome, type UpdateRequest, updateWorkspace } from "./landing/update.ts";
export { leftoversOf } from "./leftovers.ts";
export { installPushGuard, pushGuardOf, setGuardedSecrets } from "./push-guard/install.ts";
export { createRunBranch, pinBase, readRunBranch, runRef } from "./refs.ts";
export { type IgnoredFiles, ignoredToSend } from "./remote/ignored-to-send.ts";
export { MachineFiles } from "./remote/machine-files.ts";
export {
  isOnMachine,
  type MirroredRun,
  openMirror,
  releaseMachine,
  saveToMirror,
  transferDirectoryOf,
} from "./remote/mirror.ts";
export { filteredFilesIn } from "./remote/outgoing.ts";
export { Repo, withoutRepositoryVariables } from "./repo.ts";
export { ignoredAmong } from "./steps/ignored-files.ts";
export { inheritSnapshots, restoreInherited, restoreUncommitted } from "./steps/inherit.ts";
export { type LinkedStart, type LinkedStartRequest, planLinkedStart, unsavedIn } from "./steps/linked-start.ts";
export { restore } from "./steps/restore.ts";
export { keepLaterEdits, planReversal, type Reversal } from "./steps/reversal.ts";
export { Snapshotter } from "./steps/snapshotter.ts";
export { diffOfStep, pathsChanged, treePairsOfStep } from "./steps/step-diff.ts";
export { fileChanges, type StepSnapshot } from "./steps/step-snapshot.ts";
export { GITLINK, gitlinksIn } from "./trees.ts";
export { ignoredFilesOf, type Note, notesOnWork } from "./unsaved.ts";
export { type ChangedFile, diffOf, filesIn, type Work, workBaseAt, workIn, workOf, workspaceOf } from "./work.ts";
export { commitCheckpoint } from "./workspace/checkpoint.ts";
export { createWorkspace, removeIsolatedBranch } from "./workspace/create.ts";
export { adoptBranch, captureBranch, moveRefsToParent, publishBranch } from "./workspace/isolated-branches.ts";
export { refreshWorkspace } from "./workspace/refresh.ts";
export { removeLinkedRecords, reopenWorkspace, restorePrivateDirectory } from "./workspace/restore.ts";
export { outputsOf, sandboxPlanOf } from "./workspace/sandbox.ts";
export { committedAmong } from "./workspace/secret-files.ts";
export { commitWorkspace } from "./workspace/snapshot.ts";
export { isInSandboxedRun, Workspace } from "./workspace/workspace.ts";

// dist/job-thread.mjs: does one job for the supervisor. Arguments and results must be plain, cloneable data.
import { inertOnGitHub } from "@fabro/format";
import {
  checkWorkIsSaved,
  commitRound,
  deleteWorkspace,
  type FileVersion,
  followBranch,
  freeUnchangedCopies,
  ignoredFilesOf,
  inheritSnapshots,
  isApplied,
  type LinkedStart,
  type LinkedStartRequest,
  openMirror,
  planLinkedStart,
  type RoundPlan,
  saveToMirror,
  unsavedIn,
  updateWorkspace,
  versionsInDiff,
  workspaceOf,
} from "@fabro/git";
import {
  type Environment,
  FabroError,
  type LineComment,
  messageOf,
  type RunSummary,
  type Secret,
} from "@fabro/protocol";
import { envFilesBelow, secretsInFiles, serveThread } from "@fabro/system";
import { recordOf } from "../runs/run-record.ts";
import { filesWithSizes } from "../storage/artifacts.ts";
import { Journal } from "../storage/journal.ts";
import { changesOfRun, changesOfStep, pageOfFiles } from "./changed-files.ts";
import { maskedDiffOfRun, maskedDiffOfStep } from "./masked-diffs.ts";
import { planPushOf } from "./plan-push.ts";

const encoded = (value: unknown): Uint8Array<ArrayBuffer> => new TextEncoder().encode(JSON.stringify(value));

function encoding<Args extends unknown[]>(
  job: (...args: Args) => Promise<unknown>,
): (...args: Args) => Promise<Uint8Array<ArrayBuffer>> {
  return async (...args) => encoded(await job(...args));
}

const JOBS = {
  async checkWorkIsSaved(run: RunSummary): Promise<void> {
    await checkWorkIsSaved(run, process.env);
  },
  /** With `checks`, refuses to delete a workspace that has unsaved work. */
  async deleteWorkspace(run: RunSummary, checks: boolean): Promise<void> {
    const checked = checks ? await checkWorkIsSaved(run, process.env) : [];
    await deleteWorkspace(run, checked, process.env).catch((error: unknown) => {
      throw new FabroError("work_not_saved", `The workspace could not be deleted: ${messageOf(error)}`);
    });
  },
  freeCopies: (run: RunSummary): Promise<void> => freeUnchangedCopies(run, process.env),
  ignoredFiles: (run: RunSummary): Promise<string[]> => ignoredFilesOf(run, process.env),
  inheritSnapshots: (source: RunSummary, fork: RunSummary): void => inheritSnapshots(source, fork, process.env),
  unsavedFiles: (run: RunSummary, snapshot: string | undefined): Promise<string[]> =>
    unsavedIn(run, snapshot, process.env),
  linkedStart: (run: RunSummary, request: LinkedStartRequest): Promise<LinkedStart> =>
    planLinkedStart(run, request, process.env),
  fileVersions: (run: RunSummary, comments: LineComment[]): Promise<FileVersion[]> =>
    versionsInDiff(run, comments, process.env),
  secretsBelow: (roots: string[]): Secret[] => secretsInFiles(roots.flatMap(envFilesBelow)),
  isApplied(run: RunSummary): Promise<boolean> | false {
    const workspace = workspaceOf(run, process.env);
    return workspace !== undefined && isApplied(workspace);
  },
  stepDiff: maskedDiffOfStep,
  updateWorkspace,
  openMirror,
  saveToMirror,
  planPush: planPushOf,
  followBranch,
  commitRound: (run: RunSummary, env: Environment, plan: RoundPlan, message: string): Promise<string> =>
    commitRound(run, env, plan, message, inertOnGitHub),

  // These return encoded JSON, because a response may be too large to encode on the event loop.
  changedFiles: encoding(pageOfFiles),
  runChanges: encoding(changesOfRun),
  stepChanges: encoding(changesOfStep),
  runDiff: encoding(maskedDiffOfRun),
  artifacts: (directory: string): Uint8Array<ArrayBuffer> => encoded({ data: filesWithSizes(directory) }),
  record: async (path: string, size: number, more: object): Promise<Uint8Array<ArrayBuffer>> =>
    encoded({ ...(await recordOf(new Journal(path, size))), ...more }),
};
export type JobTable = typeof JOBS;

void serveThread(({ name, args }: { name: keyof JobTable; args: unknown[] }) => Reflect.apply(JOBS[name], JOBS, args));

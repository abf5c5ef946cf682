// What is remembered of a workspace's pull request. It lies with the workspace, since each round is a run of its own.

import { basename, dirname, join } from "node:path";
import type { Round } from "@fabro/git";
import { type Description, FabroError, type PullRequest, type RunSummary, shortId } from "@fabro/protocol";
import { readJson, writeJson } from "@fabro/system";
import type { Continuation } from "../requests/continuation.ts";
import type { Destination } from "./remotes.ts";

/** A thread that the agent was given and that has no reply yet. Without `thread`, a comment on the whole. */
export interface OwedReply {
  number: number;
  thread?: string;
}

export type Pushed = Round & { branch: string };

export interface PullRequestRecord {
  destination?: Destination;
  branch?: string;
  /** For a pull request that is yet to be opened. */
  draft?: { title: string; body: string };
  pullRequest?: PullRequest;
  pushed?: Pushed;
  /** Written before a push. It has gone out if the branch has its commit. */
  pushing?: Pushed;
  forced: string[];
  /** The model's last description, by a hash of what it was asked, so that a repeated push costs nothing. */
  described?: { key: string; description: Description };
  /** The ids of the comments and checks that the agent was given. */
  taken: string[];
  /** How many threads and comments have been numbered for the agent. */
  numbered: number;
  /** Written before its run is created, and removed once that run's work is pushed and its replies are posted. */
  round?: {
    steer: Omit<Continuation, "env"> & { new_run_id: string };
    isStarted?: boolean;
    replies: OwedReply[];
    /** What it added to `taken`. */
    ids: string[];
    /** How often its push or its replies have failed. */
    failures?: number;
    /** The branch's commit when the round began. */
    before: string;
  };
  /** The id of the newest round's run. */
  lastRound?: string;
  watch?: { capUsd: number; reviewers: string[]; runs: string[] };
  watchNote?: string;
}

/** The id of the run that made the workspace. */
export const workspaceIdOf = ({ workspace, run_id }: RunSummary): string =>
  workspace ? basename(dirname(workspace.directory)) : run_id;

function pathOf({ workspace, run_id }: RunSummary): string {
  if (!workspace) throw new FabroError("no_workspace", `Run ${shortId(run_id)} has no branch of its own to push.`);
  return join(dirname(workspace.directory), ".fabro-git", "pull-request.json");
}

export function readRecord(run: RunSummary): PullRequestRecord {
  return readJson(pathOf(run)) ?? { forced: [], taken: [], numbered: 0 };
}

export function updateRecord(run: RunSummary, changes: Partial<PullRequestRecord>): PullRequestRecord {
  const record = { ...readRecord(run), ...changes };
  writeJson(pathOf(run), record);
  return record;
}

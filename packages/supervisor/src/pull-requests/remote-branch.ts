// The pull request's branch as it is on GitHub, where other people may have added to it.
import { runRef, type UpdateOutcome } from "@fabro/git";
import { FabroError, isFinished, shortId } from "@fabro/protocol";
import { checkWorkspaceIsFree, untilWorkerExits } from "../requests/lifecycle.ts";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import type { GitHub } from "./github.ts";
import { type PullRequestRecord, type Pushed, readRecord, updateRecord } from "./record.ts";
import { type Destination, urlOf } from "./remotes.ts";

/** An ended run, with the means to reach its pull request. */
export interface Landing {
  store: RunStore;
  run: Run;
  github: GitHub;
  /** Throws if these commits of other people must not be merged. */
  checkCommits?(from: string, to: string): Promise<void>;
}

export const refOf = ({ run }: Landing, kind: Parameters<typeof runRef>[0]): string =>
  runRef(kind, run.state.spec.workspace?.branch ?? "");

export function checkHasEnded({ id, state }: Run): void {
  if (!isFinished(state.phase))
    throw new FabroError(
      "wrong_run_state",
      `Run ${shortId(id)} has not ended. To wait for that: fabro wait ${shortId(id)}`,
    );
}

/** The tip of the branch that the pull request is for. */
export async function fetchTarget(landing: Landing, destination: Destination): Promise<string | undefined> {
  const { github } = landing;
  const { targetRemote, base } = destination;
  if (!targetRemote || !base) return undefined;
  return github.fetchBranch(await urlOf(github.checkout, targetRemote, destination), base, refOf(landing, "targets"));
}

/** Fetches the branch, and settles whether a push that was cut short has arrived. */
export async function fetchHead(landing: Landing): Promise<{ record: PullRequestRecord; tip?: string }> {
  const { github, run } = landing;
  const record = readRecord(run.summary());
  const { destination, branch, pushing } = record;
  if (!destination || !branch) return { record };
  const url = await urlOf(github.checkout, destination.remote, destination);
  const tip = await github.fetchBranch(url, branch, refOf(landing, "fetched"));
  if (!pushing) return { record, tip };
  const hasArrived = tip !== undefined && (await github.checkout.isAncestor(pushing.commit, tip));
  return {
    record: updateRecord(run.summary(), { pushed: hasArrived ? pushing : record.pushed, pushing: undefined }),
    tip,
  };
}

/** Merges what others have pushed into the workspace. The caller stores `pushed`. Safe to repeat. */
export async function mergeHead(
  landing: Landing,
  { destination, pushed }: { destination: Destination; pushed: Pushed },
  tip: string,
  ifConflicts?: string,
): Promise<{ pushed: Pushed; outcome: UpdateOutcome }> {
  const { store, run, github } = landing;
  await landing.checkCommits?.(pushed.commit, tip);
  // They may have merged the base branch, or rebased onto it. Those commits are no part of the run's work.
  const target = await fetchTarget(landing, destination);
  const onto = target && (await github.checkout.mergeBase(tip, target));
  const change = { from: pushed.commit, to: tip };
  const request = { id: `${pushed.commit}..${tip}`, onto, change, label: "the pull request's branch", ifConflicts };
  await untilWorkerExits(run);
  const outcome = await run.exclusively(() => {
    checkHasEnded(run);
    checkWorkspaceIsFree(store, run.summary());
    return store.jobs.run("updateWorkspace", run.summary(), github.env, request);
  });
  await github.checkout.text(["update-ref", refOf(landing, "pushed"), tip]);
  return {
    pushed: { ...pushed, ...(await store.jobs.run("followBranch", run.summary(), github.env, pushed, tip)) },
    outcome,
  };
}

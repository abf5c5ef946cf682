// One round of a review: read what is new, continue the run with it, and then push and reply.
import {
  type Actor,
  type Environment,
  FabroError,
  hasSucceeded,
  isFinished,
  MAX_ATTACHMENT_BYTES,
  type PullRequest,
  type Review,
  shortId,
} from "@fabro/protocol";
import { canBeContinued, continueRun } from "../requests/continuation.ts";
import { updateNote } from "../requests/updates.ts";
import { redactorFor } from "../runs/redact-spec.ts";
import { commitsSince, type Judge, type OthersCommit } from "./authors.ts";
import { storyOf } from "./describe.ts";
import {
  type Discussion,
  type FailedCheck,
  postReply,
  readDiscussion,
  readFailedChecks,
  readLog,
} from "./discussion.ts";
import { answerTo, asReply, itemsOf, keyOf, markerOf, newRemarks, type Remark, steerFor } from "./feedback.ts";
import { publish } from "./publish.ts";
import { type Pushed, readRecord, updateRecord, workspaceIdOf } from "./record.ts";
import { fetchHead, type Landing, mergeHead } from "./remote-branch.ts";
import type { Destination } from "./remotes.ts";

const MAX_CHECKS = 8;

export interface OpenedPullRequest {
  destination: Destination;
  pullRequest: PullRequest;
  pushed: Pushed;
}

export function pullRequestOf({ run }: Landing): OpenedPullRequest {
  const { destination, pullRequest, pushed } = readRecord(run.summary());
  if (destination && pullRequest && pushed) return { destination, pullRequest, pushed };
  throw new FabroError(
    "wrong_run_state",
    `Run ${shortId(run.id)} has no pull request. Open one with: fabro pr create ${shortId(run.id)}`,
  );
}

export function discussionOf(landing: Landing): Promise<Discussion> {
  const { destination, pullRequest } = pullRequestOf(landing);
  return readDiscussion(landing.github, destination.target, pullRequest.number);
}

/** What the run has not been given. */
export interface Feedback {
  remarks: Remark[];
  checks: FailedCheck[];
  /** Set if others have moved the branch. */
  tip?: string;
  commits: OthersCommit[];
  ignored: string[];
}

export async function readFeedback(landing: Landing, discussion: Discussion, judge: Judge): Promise<Feedback> {
  const { github } = landing;
  const { record, tip } = await fetchHead(landing);
  const { destination, pullRequest, pushed } = pullRequestOf(landing);
  const moved = tip === pushed.commit ? undefined : tip;
  const checks = await readFailedChecks(github, destination.target, tip ?? pushed.commit);
  return {
    ...(await newRemarks(discussion, record.taken, judge)),
    checks: checks.filter(({ id }) => !record.taken.includes(id)).slice(0, MAX_CHECKS),
    tip: moved,
    commits: moved ? await commitsSince(github, destination.target, pullRequest.number, pushed.commit, moved) : [],
  };
}

export function reviewOf(landing: Landing, { remarks, checks, tip, commits, ignored }: Feedback): Review {
  const pushers = [...new Set(commits.map(({ login }) => login || "unknown"))].join(", ");
  const subjects = commits.map(({ sha, subject }) => `${sha.slice(0, 8)} ${subject}`).join("\n");
  const items: Review["items"] = [
    ...(tip
      ? [{ key: tip, kind: "commits", author: pushers, text: subjects || "The branch has moved." } as const]
      : []),
    ...remarks.flatMap(itemsOf),
    ...checks.map(({ id, name }) => ({ key: id, kind: "check", author: "", text: name }) as const),
  ];
  return { pull_request: pullRequestOf(landing).pullRequest, items, ignored_authors: ignored };
}

/** Only what the user was shown. */
export function onlyShown(feedback: Feedback, keys: readonly string[]): Feedback {
  if (feedback.tip && !keys.includes(feedback.tip))
    throw new FabroError("conflict", "Someone has just pushed to the pull request's branch. Run the command again.");
  const remarks = feedback.remarks.map((remark) => ({
    ...remark,
    comments: remark.comments.filter((each) => keys.includes(keyOf(each))),
  }));
  return {
    ...feedback,
    remarks: remarks.filter(({ comments }) => comments.length > 0),
    checks: feedback.checks.filter(({ id }) => keys.includes(id)),
  };
}

export interface RoundOptions {
  new_run_id: string;
  max_cost_usd?: number;
  unattended?: boolean;
}

/** Merges others' commits, and stores the round that the feedback calls for. False if the agent has nothing to do. */
export async function planRound(
  landing: Landing,
  { remarks, checks, tip }: Feedback,
  options: RoundOptions,
): Promise<boolean> {
  const { run, github } = landing;
  const opened = pullRequestOf(landing);
  if (remarks.length + checks.length === 0 && !tip) return false;
  if (!(await canBeContinued(run)))
    throw new FabroError(
      "no_such_stage",
      `Run ${shortId(run.id)} has no agent whose conversation could go on, so it cannot answer a review.`,
    );
  const { pushed, outcome } = tip
    ? await mergeHead(landing, opened, tip)
    : { pushed: opened.pushed, outcome: undefined };
  const logs: { name: string; log: string }[] = [];
  for (const check of checks)
    logs.push({ name: check.name, log: await readLog(github, opened.destination.target, check, MAX_ATTACHMENT_BYTES) });
  if (remarks.length + checks.length === 0 && !outcome?.conflicts.length) {
    updateRecord(run.summary(), { pushed });
    return false;
  }

  const { numbered, taken, round, watch } = readRecord(run.summary());
  const note = outcome && updateNote("What others pushed to the pull request", outcome);
  const { included, replies, ...steer } = steerFor(
    { remarks, logs, note, numbered },
    redactorFor(run.state.spec, github.env),
  );
  const ids = [...included.flatMap(({ comments }) => comments), ...checks].map(({ id }) => id);
  updateRecord(run.summary(), {
    pushed,
    taken: [...taken, ...ids],
    numbered: numbered + replies.length,
    round: {
      steer: { ...steer, ...options },
      replies: [...(round?.replies ?? []), ...replies],
      ids: [...(round?.ids ?? []), ...ids],
      before: pushed.commit,
    },
    lastRound: options.new_run_id,
    watch: watch && { ...watch, runs: [...watch.runs, options.new_run_id] },
  });
  return true;
}

/** Creates the stored round's run, unless that exists. */
export async function startRound({ store, run }: Landing, env: Environment, actor: Actor): Promise<void> {
  const { round } = readRecord(run.summary());
  if (!round || round.isStarted) return;
  await continueRun(store, run, { ...round.steer, env }, actor);
  updateRecord(run.summary(), { round: { ...round, isStarted: true } });
}

/** Gives up a round whose run never started or did not succeed, so that its comments and checks are new again. */
export function dropFailedRound({ store, run }: Landing): void {
  const { round, taken } = readRecord(run.summary());
  const { status } = run.summary();
  if (!round || !isFinished(status) || (store.has(round.steer.new_run_id) && hasSucceeded(status))) return;
  updateRecord(run.summary(), { round: undefined, taken: taken.filter((id) => !round.ids.includes(id)) });
}

/** Pushes the work of the round, and posts each reply that GitHub does not have yet. */
export async function finishRound(landing: Landing): Promise<PullRequest> {
  const { run, github } = landing;
  const published = await publish(landing, { mustBeOpen: true });
  const { destination, pullRequest, pushed } = pullRequestOf(landing);
  const { replies = [], before } = readRecord(run.summary()).round ?? {};
  const { threads, comments } = await discussionOf(landing);
  const { finals } = (await storyOf(run)).replies;
  const footer =
    pushed.commit === before
      ? "_From the agent, which changed no file._"
      : `_From the agent, with ${pushed.commit.slice(0, 12)}._`;
  for (const { number, thread } of replies) {
    const marker = markerOf(workspaceIdOf(run.summary()), number);
    const others = thread ? threads.find(({ id }) => id === thread)?.comments.nodes : comments;
    // A thread may have been deleted meanwhile.
    if (!others || others.some(({ body, viewerDidAuthor }) => viewerDidAuthor && body.includes(marker))) continue;
    const text = redactorFor(run.state.spec, github.env).text(answerTo(number, finals) ?? asReply(finals.at(-1) ?? ""));
    await postReply(github, destination.target, pullRequest.number, thread, `${text}\n\n${footer}\n${marker}`);
  }
  updateRecord(run.summary(), { round: undefined });
  return published;
}

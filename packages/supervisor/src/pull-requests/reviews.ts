// Drives the rounds of a review, for `pr sync` and for `--watch`, across restarts.

import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Actor, Environment, Review, ReviewRequest, RunSummary, SyncRequest, WatchRequest } from "@fabro/protocol";
import { codeOf, endsRun, FabroError, formatUsd, hasSucceeded, isFinished, messageOf, shortId } from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { idsIn, readJson, writeJson } from "@fabro/system";
import { ulid } from "ulid";
import { bareEnvironment } from "../requests/lifecycle.ts";
import type { RunStore } from "../runs/run-store.ts";
import { checkCommits, commitsSince, onlyListed, withWriteAccess } from "./authors.ts";
import type { Discussion } from "./discussion.ts";
import { adoptOldPullRequest } from "./publish.ts";
import type { PullRequests } from "./pull-requests.ts";
import { type PullRequestRecord, readRecord, updateRecord, workspaceIdOf } from "./record.ts";
import { checkHasEnded, type Landing } from "./remote-branch.ts";
import {
  discussionOf,
  dropFailedRound,
  type Feedback,
  finishRound,
  onlyShown,
  planRound,
  pullRequestOf,
  readFeedback,
  reviewOf,
  startRound,
} from "./review-round.ts";

const MAX_UNATTENDED_ROUNDS = 5;
const MAX_FAILED_PUSHES = 5;
/** For all the rounds of a watch, if the run has no cap of its own. */
const DEFAULT_CAP_USD = 10;
const DEFAULT_POLL_MS = 60_000;

/** Kept in a private file while a round is under way or the review is watched. */
interface Duty {
  env: Environment;
  actor: Actor;
}

const isOpen = ({ state }: Discussion): boolean => state === "OPEN";

export class Reviews {
  readonly #home: Home;
  readonly #store: RunStore;
  readonly #pullRequests: PullRequests;
  readonly #log: (message: string) => void;
  /** By workspace, for each duty. It has a timer while its review is watched. */
  readonly #duties = new Map<string, NodeJS.Timeout | undefined>();
  #isClosed = false;

  constructor(home: Home, store: RunStore, pullRequests: PullRequests, log: (message: string) => void) {
    this.#home = home;
    this.#store = store;
    this.#pullRequests = pullRequests;
    this.#log = log;
    store.on("events", (events) => {
      const ending = events.find(endsRun);
      if (ending && this.#duties.size > 0 && store.has(ending.run_id))
        this.#goOn(workspaceIdOf(store.summary(ending.run_id)));
    });
    store.on("deleted", () => {
      for (const id of this.#duties.keys()) if (!this.#runIn(id)) this.#forget(id);
    });
  }

  catchUp(): void {
    for (const id of idsIn(this.#home.reviewsDue)) {
      this.#duties.set(id, undefined);
      this.#goOn(id);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const timer of this.#duties.values()) clearTimeout(timer);
  }

  read(runId: string, { env = bareEnvironment(), reviewers = [] }: ReviewRequest): Promise<Review> {
    return this.#pullRequests.inTurn(this.#store.summary(runId), env, async (landing) => {
      await this.#settle(landing);
      return reviewOf(landing, await this.#feedbackOf(landing, reviewers));
    });
  }

  /** Resolves with the id of the run that it starts, if the agent has anything to do. */
  sync(runId: string, request: SyncRequest, actor: Actor): Promise<string | null> {
    const { env = bareEnvironment(), reviewers = [], id = ulid(), keys, max_cost_usd, unattended } = request;
    return this.#pullRequests.inTurn(this.#store.summary(runId), env, async (landing) => {
      if (this.#store.has(id)) return id;
      await this.#settle(landing);
      const feedback = onlyShown(await this.#feedbackOf(landing, reviewers), keys);
      const summary = landing.run.summary();
      this.#takeOn(summary, { env, actor });
      if (!readRecord(summary).watch) updateRecord(summary, { watchNote: undefined });
      try {
        if (!(await planRound(landing, feedback, { new_run_id: id, max_cost_usd, unattended }))) return null;
        await startRound(landing, env, actor);
        return id;
      } finally {
        if (!this.#store.has(id) && !readRecord(summary).watch) this.#forget(workspaceIdOf(summary));
      }
    });
  }

  async watch(
    runId: string,
    { env = bareEnvironment(), reviewers = [], max_cost_usd }: WatchRequest,
    actor: Actor,
  ): Promise<void> {
    await this.#pullRequests.inTurn(this.#store.summary(runId), env, async (landing) => {
      await adoptOldPullRequest(landing);
      checkIsOpen(await discussionOf(landing));
      dropFailedRound(landing);
      const summary = landing.run.summary();
      const { watch } = readRecord(summary);
      const own = (await this.#store.get(this.#runIn(workspaceIdOf(summary), "oldest")?.run_id ?? runId)).state.billing
        .caps;
      const capUsd = max_cost_usd ?? watch?.capUsd ?? own.max_cost_usd ?? DEFAULT_CAP_USD;
      this.#takeOn(summary, { env, actor });
      const whose = `It takes comments by you and by github.reviewers in your settings (${reviewers.join(", ") || "nobody"}).`;
      const stop = `To stop: fabro pr sync ${shortId(runId)} --stop`;
      // A repeat goes on counting, so that a retried request grants no more rounds.
      updateRecord(summary, {
        watch: { runs: [], ...watch, capUsd, reviewers },
        watchNote: `The review is being watched, for at most ${MAX_UNATTENDED_ROUNDS} rounds and ${formatUsd(capUsd * 1e6)}. ${whose} ${stop}`,
      });
    });
    this.#goOn(workspaceIdOf(this.#store.summary(runId)));
  }

  /** A round that is under way is still pushed and answered. */
  unwatch(runId: string): Promise<void> {
    return this.#pullRequests.inTurn(this.#store.summary(runId), bareEnvironment(), async ({ run }) => {
      const { watch, round } = readRecord(run.summary());
      if (watch) updateRecord(run.summary(), { watch: undefined, watchNote: undefined });
      if (!round || isFinished(run.state.phase)) this.#forget(workspaceIdOf(run.summary()));
    });
  }

  /** Finishes an earlier round whose push or replies failed. Its conflicts go to the next round. */
  async #settle(landing: Landing): Promise<void> {
    const { run } = landing;
    checkHasEnded(run);
    await adoptOldPullRequest(landing);
    dropFailedRound(landing);
    if (!readRecord(run.summary()).round) return;
    // The user has not seen what others pushed meanwhile, so it is not merged yet.
    const moved = new FabroError("conflict", "The branch has moved.");
    await this.#finish({ ...landing, checkCommits: () => Promise.reject(moved) }).catch(
      (error: unknown) => error === moved || Promise.reject(error),
    );
  }

  #finish(landing: Landing): Promise<void> {
    return this.#pullRequests.reporting(landing.run, finishRound(landing), "The round was not pushed.", "sync");
  }

  /** Resolves with false if a conflict is in the way, which the next round may resolve. */
  async #finishWatched(landing: Landing): Promise<boolean> {
    try {
      await this.#finish(landing);
      return true;
    } catch (error) {
      if (codeOf(error) === "conflict") return false;
      const { round } = readRecord(landing.run.summary());
      const failures = (round?.failures ?? 0) + 1;
      updateRecord(landing.run.summary(), { round: round && { ...round, failures } });
      // A hook or a branch rule that refuses the push will go on refusing it. An error without a code ends the watch.
      throw failures < MAX_FAILED_PUSHES ? error : new Error(messageOf(error));
    }
  }

  async #feedbackOf(landing: Landing, reviewers: string[]): Promise<Feedback> {
    const discussion = await discussionOf(landing);
    checkIsOpen(discussion);
    const { target } = pullRequestOf(landing).destination;
    return readFeedback(landing, discussion, withWriteAccess(landing.github, target, discussion, reviewers));
  }

  #runIn(workspaceId: string, which: "newest" | "oldest" = "newest"): RunSummary | undefined {
    return this.#store
      .summaries()
      .filter((run) => workspaceIdOf(run) === workspaceId)
      .at(which === "newest" ? 0 : -1);
  }

  #takeOn(run: RunSummary, duty: Duty): void {
    const id = workspaceIdOf(run);
    writeJson(join(this.#home.reviewsDue, id), duty);
    this.#duties.set(id, this.#duties.get(id));
  }

  #forget(id: string): void {
    clearTimeout(this.#duties.get(id));
    this.#duties.delete(id);
    rmSync(join(this.#home.reviewsDue, id), { force: true });
  }

  /** Takes the workspace's next step, if it has a duty. */
  #goOn(id: string): void {
    const duty = this.#duties.has(id) ? readJson<Duty>(join(this.#home.reviewsDue, id)) : undefined;
    if (!duty || this.#isClosed) return;
    const run = this.#runIn(id);
    if (!run) return this.#forget(id);
    clearTimeout(this.#duties.get(id));
    const step = async (landing: Landing): Promise<void> => {
      if (!this.#duties.has(id)) return;
      const isNeeded = await this.#step(landing, duty).catch((error: unknown) => this.#afterError(landing, error));
      if (this.#isClosed) return;
      if (!isNeeded) return this.#forget(id);
      clearTimeout(this.#duties.get(id));
      const pollMs = Number(duty.env.FABRO_REVIEW_POLL_MS) || DEFAULT_POLL_MS;
      if (readRecord(run).watch)
        this.#duties.set(
          id,
          setTimeout(() => this.#goOn(id), pollMs),
        );
    };
    this.#pullRequests
      .inTurn(run, duty.env, step)
      .catch((error: unknown) => this.#log(`Run ${run.run_id}: ${messageOf(error)}`));
  }

  /** GitHub or the network may be back by the next poll. Anything else needs a person. */
  #afterError({ run }: Landing, error: unknown): boolean {
    this.#log(`Run ${run.id}: ${messageOf(error)}`);
    if (this.#isClosed || !readRecord(run.summary()).watch) return false;
    return codeOf(error) === "pull_request_failed" || this.#stopWatching(run.summary(), messageOf(error));
  }

  #stopWatching(run: RunSummary, why: string): false {
    const next = `To go on: fabro pr sync ${shortId(run.run_id)}`;
    if (readRecord(run).watch)
      updateRecord(run, { watch: undefined, watchNote: `The review is no longer watched. ${why} ${next}` });
    return false;
  }

  /** Resolves with whether anything is left to do. */
  async #step(given: Landing, { env, actor }: Duty): Promise<boolean> {
    const summary = given.run.summary();
    const { round, watch } = readRecord(summary);
    if (!isFinished(summary.status)) return !watch || !endIfClosed(summary, await discussionOf(given));
    if (round && !round.isStarted) {
      await startRound(given, env, actor);
      if (summary.run_id !== round.steer.new_run_id) return true;
    }
    if (round && !hasSucceeded(summary.status))
      return this.#stopWatching(summary, `Run ${shortId(summary.run_id)} did not succeed.`);
    if (!watch) {
      if (round) await this.#finish(given);
      return false;
    }

    const discussion = await discussionOf(given);
    if (endIfClosed(summary, discussion)) return false;
    const judge = onlyListed(discussion, watch.reviewers);
    const { destination, pullRequest, pushed } = pullRequestOf(given);
    const { github } = given;
    const landing: Landing = {
      ...given,
      async checkCommits(from, to) {
        const commits = await commitsSince(github, destination.target, pullRequest.number, from, to);
        await checkCommits(github, { head: destination.head, branch: pushed.branch, from, to }, commits, judge);
      },
    };
    const isFinishedRound = !round || (await this.#finishWatched(landing));
    const record = readRecord(summary);
    const leftUsd = this.#leftOf(record);
    if (watch.runs.length >= MAX_UNATTENDED_ROUNDS)
      return this.#stopWatching(summary, `It has had ${MAX_UNATTENDED_ROUNDS} rounds.`);
    if (leftUsd <= 0)
      return this.#stopWatching(summary, `Its rounds have spent their ${formatUsd(watch.capUsd * 1e6)}.`);
    const feedback = await readFeedback(landing, discussion, judge);
    if (await planRound(landing, feedback, { new_run_id: ulid(), max_cost_usd: leftUsd, unattended: true }))
      await startRound(landing, env, actor);
    else if (!isFinishedRound && !feedback.tip)
      return this.#stopWatching(summary, "The last round could not be pushed.");
    return true;
  }

  #leftOf({ watch }: PullRequestRecord): number {
    const runs = (watch?.runs ?? []).filter((id) => this.#store.has(id)).map((id) => this.#store.summary(id));
    const spent = runs.reduce((sum, { total_usd_micros }) => sum + (total_usd_micros ?? 0), 0) / 1e6;
    return (watch?.capUsd ?? 0) - spent;
  }
}

/** Ends the watch if the pull request is merged or closed. */
function endIfClosed(run: RunSummary, discussion: Discussion): boolean {
  if (isOpen(discussion)) return false;
  const watchNote = `The pull request is ${discussion.state.toLowerCase()}.`;
  updateRecord(run, { watch: undefined, round: undefined, watchNote });
  return true;
}

function checkIsOpen(discussion: Discussion): void {
  if (!isOpen(discussion))
    throw new FabroError("wrong_run_state", `The pull request is ${discussion.state.toLowerCase()}.`);
}

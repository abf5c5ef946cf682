import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Environment, PullRequest, PullRequestOutcome, PullRequestRequest, RunSummary } from "@fabro/protocol";
import { codeOf, endsRun, isFinished, messageOf, shortId } from "@fabro/protocol";
import { type Home, idsIn, readJson, signalMarked, writeJson } from "@fabro/system";
import { bareEnvironment, latestInWorkspace } from "../requests/lifecycle.ts";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readEnvironment, runFiles } from "../storage/run-files.ts";
import { Turns } from "../turns.ts";
import { GitHub } from "./github.ts";
import { publish } from "./publish.ts";
import { readRecord, workspaceIdOf } from "./record.ts";
import type { Landing } from "./remote-branch.ts";

const markerOf = (workspaceId: string): string => `pull-request/${workspaceId}/`;

/** Opens pull requests for ended runs. Results go in a separate file, since no event may follow a run's last. */
export class PullRequests {
  readonly #home: Home;
  readonly #store: RunStore;
  /** The latest work on each workspace's pull request. It is done one piece at a time. */
  readonly #turns = new Turns();
  #isClosed = false;

  constructor(home: Home, store: RunStore, log: (message: string) => void) {
    this.#home = home;
    this.#store = store;
    store.on("opened", (run) => {
      const { spec } = run.state;
      // Of several attempts, the user picks the one to publish.
      if (!spec.settings.pull_request?.enabled || spec.settings.dry_run || spec.group) return;
      const reconcile = (): void =>
        void this.#reconcile(run).catch((error: unknown) => log(`Run ${run.id}: ${messageOf(error)}`));
      reconcile();
      run.on(
        "events",
        (events) => events.some((event) => event.event === "run.queued" || endsRun(event)) && reconcile(),
      );
    });
  }

  /** Loads the runs whose pull request was still pending when the last supervisor stopped, which retries it. */
  async catchUp(): Promise<void> {
    const { pullRequestsDue: directory } = this.#home;
    for (const id of idsIn(directory))
      await this.#store.get(id).catch(() => rmSync(join(directory, id), { force: true }));
  }

  /** Kills the work in progress, with its git hooks. What is pending is retried at the next start. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const id of this.#turns.pending.keys()) await signalMarked(markerOf(id), "SIGKILL");
  }

  outcomeOf(run: RunSummary): PullRequestOutcome {
    const { pullRequest = null, watchNote } = run.workspace ? readRecord(run) : {};
    const own = readJson<PullRequestOutcome>(runFiles(this.#home.runs, run.run_id).pullRequest);
    return {
      pull_request: own?.pull_request ?? pullRequest,
      pull_request_error: own?.pull_request_error ?? null,
      review_watch: watchNote,
    };
  }

  async settled(run: RunSummary): Promise<PullRequestOutcome> {
    await this.#turns.pending.get(workspaceIdOf(run));
    return this.outcomeOf(run);
  }

  /** Runs `work` on the newest run in that run's workspace, once the earlier work there is done. */
  inTurn<Result>(run: RunSummary, env: Environment, work: (landing: Landing) => Promise<Result>): Promise<Result> {
    const id = workspaceIdOf(run);
    return this.#turns.inTurn(id, async () => {
      const github = await GitHub.open(run.repository_root ?? "", env, markerOf(id));
      return work({ store: this.#store, run: await latestInWorkspace(this.#store, run.run_id), github });
    });
  }

  open(run: RunSummary, { env = bareEnvironment(), ...options }: PullRequestRequest): Promise<PullRequest> {
    return this.inTurn(run, env, async (landing) => {
      const pull_request = await publish(landing, options);
      for (const id of new Set([run.run_id, landing.run.id]))
        writeJson(runFiles(this.#home.runs, id).pullRequest, { pull_request, pull_request_error: null });
      return pull_request;
    });
  }

  /** Stores how `publishing` ends, for whoever waits for the run. `command` is the one that tries again. */
  async reporting(
    run: Run,
    publishing: Promise<PullRequest>,
    failure: string,
    command: "create" | "sync",
  ): Promise<void> {
    try {
      writeJson(run.files.pullRequest, { pull_request: await publishing, pull_request_error: null });
    } catch (error) {
      const retry =
        codeOf(error) === "pull_request_failed" ? ` To try again: fabro pr ${command} ${shortId(run.id)}` : "";
      if (!this.#isClosed)
        writeJson(run.files.pullRequest, {
          pull_request: null,
          pull_request_error: `${failure} ${messageOf(error)}${retry}`,
        });
      throw error;
    }
  }

  /** Opens the pull request once the run succeeds. Copies the run's environment first, as its end deletes that. */
  async #reconcile(run: Run): Promise<void> {
    const due = join(this.#home.pullRequestsDue, run.id);
    const { phase } = run.state;
    if (!isFinished(phase)) {
      if (existsSync(run.files.env)) writeJson(due, readEnvironment(run.files));
      return;
    }
    const env = phase.kind === "succeeded" ? readJson<Environment>(due) : undefined;
    if (!env) return rmSync(due, { force: true });
    await this.inTurn(run.summary(), env, async (landing) => {
      const { round, lastRound, pullRequest } = landing.run.state.spec.workspace ? readRecord(run.summary()) : {};
      const failure = pullRequest ? "The new work was not pushed." : "No pull request was opened.";
      // A round of a review is pushed with its replies, and under its own rules.
      if (!round && lastRound !== run.id)
        await this.reporting(run, publish(landing), failure, "create").catch(() => {});
      if (!this.#isClosed) rmSync(due, { force: true });
    });
  }
}

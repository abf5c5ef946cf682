import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment, PullRequest, PullRequestOutcome } from "@fabro/protocol";
import { codeOf, endsRun, isFinished, messageOf, shortId } from "@fabro/protocol";
import { type Home, signalMarked } from "@fabro/system";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readEnvironment, runFiles } from "../storage/run-files.ts";
import { publish } from "./publish.ts";

const markerOf = (runId: string): string => `pull-request/${runId}/`;

function writeAtomically(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

/** Opens pull requests for ended runs. Results go in a separate file, since no event may follow a run's last. */
export class PullRequests {
  readonly #home: Home;
  readonly #store: RunStore;
  readonly #log: (message: string) => void;
  /** The latest attempt for each run. A run's attempts are made one at a time. */
  readonly #attempts = new Map<string, Promise<unknown>>();
  #isClosed = false;

  constructor(home: Home, store: RunStore, log: (message: string) => void) {
    this.#home = home;
    this.#store = store;
    this.#log = log;
    store.on("opened", (run) => {
      const { pull_request, dry_run } = run.state.spec.settings;
      if (!pull_request?.enabled || dry_run) return;
      this.#reconcile(run);
      run.on(
        "events",
        (events) => events.some((event) => event.event === "run.queued" || endsRun(event)) && this.#reconcile(run),
      );
    });
  }

  /** Loads the runs whose pull request was still pending when the last supervisor stopped, which retries it. */
  async catchUp(): Promise<void> {
    const { pullRequestsDue: directory } = this.#home;
    for (const id of existsSync(directory) ? readdirSync(directory) : [])
      await this.#store.get(id).catch(() => rmSync(join(directory, id), { force: true }));
  }

  /** Kills the attempts in progress, with their git hooks. Pending pull requests are retried at the next start. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const runId of this.#attempts.keys()) await signalMarked(markerOf(runId), "SIGKILL");
  }

  outcomeOf(runId: string): PullRequestOutcome {
    const path = runFiles(this.#home.runs, runId).pullRequest;
    return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : { pull_request: null, pull_request_error: null };
  }

  async settled(runId: string): Promise<PullRequestOutcome> {
    await this.#attempts.get(runId);
    return this.outcomeOf(runId);
  }

  open(run: Run, env: Environment, force: boolean): Promise<PullRequest> {
    const opening = Promise.resolve(this.#attempts.get(run.id)).then(async () => {
      const pull_request = await publish(run.state, env, force, markerOf(run.id));
      writeAtomically(run.files.pullRequest, { pull_request, pull_request_error: null });
      return pull_request;
    });
    this.#track(
      run.id,
      opening.catch(() => {}),
    );
    return opening;
  }

  #track(runId: string, work: Promise<unknown>): void {
    const tracked = work.finally(() => this.#attempts.get(runId) === tracked && this.#attempts.delete(runId));
    this.#attempts.set(runId, tracked);
  }

  /** Opens the pull request once the run succeeds. Copies the run's environment first, as its end deletes that. */
  #reconcile(run: Run): void {
    const due = join(this.#home.pullRequestsDue, run.id);
    const { phase } = run.state;
    const logged = (error: unknown): void => this.#log(`Run ${run.id}: ${messageOf(error)}`);
    try {
      if (!isFinished(phase)) {
        mkdirSync(this.#home.pullRequestsDue, { recursive: true, mode: 0o700 });
        if (existsSync(run.files.env)) writeAtomically(due, readEnvironment(run.files));
      } else if (phase.kind !== "succeeded") rmSync(due, { force: true });
      else if (existsSync(due)) this.#track(run.id, this.#openDue(run, due).catch(logged));
    } catch (error) {
      logged(error);
    }
  }

  async #openDue(run: Run, due: string): Promise<void> {
    await this.open(run, JSON.parse(readFileSync(due, "utf8")), false).catch((error: unknown) => {
      if (this.#isClosed) throw error;
      const retry = ["uncommitted_base", "no_workspace"].includes(codeOf(error) ?? "")
        ? ""
        : ` To try again: fabro pr create ${shortId(run.id)}`;
      writeAtomically(run.files.pullRequest, {
        pull_request: null,
        pull_request_error: `No pull request was opened. ${messageOf(error)}${retry}`,
      });
    });
    rmSync(due, { force: true });
  }
}

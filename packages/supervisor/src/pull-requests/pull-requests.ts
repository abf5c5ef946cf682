import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment, PullRequest, PullRequestOutcome } from "@fabro/protocol";
import { codeOf, endsRun, isFinished, messageOf, shortId } from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { signalMarked } from "@fabro/system";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readEnvironment, runFiles } from "../storage/run-files.ts";
import { publish } from "./publish.ts";

const markerOf = (runId: string): string => `pull-request/${runId}/`;

function writeWhole(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

/** Opens pull requests for runs that have ended, and records them beside the journal, whose last word stands. */
export class PullRequests {
  readonly #home: Home;
  readonly #store: RunStore;
  readonly #log: (message: string) => void;
  /** By run: the last of its tries, which go one after another. */
  readonly #tries = new Map<string, Promise<unknown>>();
  #isClosed = false;

  constructor(home: Home, store: RunStore, log: (message: string) => void) {
    this.#home = home;
    this.#store = store;
    this.#log = log;
    store.on("opened", (run) => {
      const { pull_request, dry_run } = run.state.spec.settings;
      if (!pull_request?.enabled || dry_run) return;
      this.#keepUp(run);
      run.on(
        "events",
        (events) => events.some((event) => event.event === "run.queued" || endsRun(event)) && this.#keepUp(run),
      );
    });
  }

  /** Opens the runs that a crash left owing one. */
  async catchUp(): Promise<void> {
    const { pullRequestsDue: directory } = this.#home;
    for (const id of existsSync(directory) ? readdirSync(directory) : [])
      await this.#store.get(id).catch(() => rmSync(join(directory, id), { force: true }));
  }

  /** Ends the tries that are under way, hooks and all. What is due stays so, for the next start. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const runId of this.#tries.keys()) await signalMarked(markerOf(runId), "SIGKILL");
  }

  outcomeOf(runId: string): PullRequestOutcome {
    const path = runFiles(this.#home.runs, runId).pullRequest;
    return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : { pull_request: null, pull_request_error: null };
  }

  async settled(runId: string): Promise<PullRequestOutcome> {
    await this.#tries.get(runId);
    return this.outcomeOf(runId);
  }

  open(run: Run, env: Environment, force: boolean): Promise<PullRequest> {
    const opening = Promise.resolve(this.#tries.get(run.id)).then(async () => {
      const pull_request = await publish(run.state, env, force, markerOf(run.id));
      writeWhole(run.files.pullRequest, { pull_request, pull_request_error: null });
      return pull_request;
    });
    this.#track(
      run.id,
      opening.catch(() => {}),
    );
    return opening;
  }

  #track(runId: string, work: Promise<unknown>): void {
    const tracked = work.finally(() => this.#tries.get(runId) === tracked && this.#tries.delete(runId));
    this.#tries.set(runId, tracked);
  }

  /** The run's own environment is deleted when it ends, so a copy waits here until the try is over. */
  #keepUp(run: Run): void {
    const due = join(this.#home.pullRequestsDue, run.id);
    const { phase } = run.state;
    const logged = (error: unknown): void => this.#log(`Run ${run.id}: ${messageOf(error)}`);
    try {
      if (!isFinished(phase)) {
        mkdirSync(this.#home.pullRequestsDue, { recursive: true, mode: 0o700 });
        if (existsSync(run.files.env)) writeWhole(due, readEnvironment(run.files));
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
      writeWhole(run.files.pullRequest, {
        pull_request: null,
        pull_request_error: `No pull request was opened. ${messageOf(error)}${retry}`,
      });
    });
    rmSync(due, { force: true });
  }
}

import type { EventDraft, LauncherSettings } from "@fabro/protocol";
import {
  BEATS_BEFORE_SUCCESSOR,
  type Environment,
  excerpt,
  isFinished,
  lastLines,
  notice,
  VERSION,
  withoutCredentials,
} from "@fabro/protocol";
import { endOfLog } from "@fabro/system";
import { failure } from "../runs/endings.ts";
import type { Run } from "../runs/run.ts";
import type { Greeting } from "./heartbeat.ts";
import { type SpawnedWorker, spawnByCommand } from "./spawn-worker.ts";
import type { WorkerEnd } from "./worker-link.ts";

const MAX_BEATS_BETWEEN_TRIES = 12;

/** What is different about a run behind a launcher, where a worker that cannot be reached may still be at work. */
export class RemoteWorker {
  readonly #run: Run;
  readonly #heartbeatMs: number;
  /** On the monotonic clock. */
  #notBefore = 0;
  #lastComplaint = "";
  #failedTries = 0;

  constructor(run: Run, heartbeatMs: number) {
    this.#run = run;
    this.#heartbeatMs = heartbeatMs;
    const { hasRemoteWorker, endedAt } = run.state;
    // The last supervisor may have been in contact until this one started, or until the run ended.
    const sinceEnd = endedAt ? Math.max(0, Date.now() - Date.parse(endedAt)) : undefined;
    if (hasRemoteWorker)
      this.#wait(BEATS_BEFORE_SUCCESSOR, sinceEnd ?? (run.wasIdleWhenOpened ? performance.now() : 0));
  }

  /** A resume may have changed it. */
  get #launcher(): LauncherSettings {
    return this.#run.state.spec.settings.launcher as LauncherSettings;
  }

  /** How long until another worker may start. */
  get waitMs(): number {
    return Math.max(0, this.#notBefore - performance.now());
  }

  /** The command gets the submitter's environment, and none of what a repository's settings add. Keys go down the pipe. */
  launch(env: Environment): SpawnedWorker {
    return spawnByCommand(this.#launcher.command, withoutCredentials(env, {}))(this.#run.files.workerLog);
  }

  /** The events that let a worker have the run, or that end the run. */
  admit({ version, host, pid, start_time }: Greeting): EventDraft[] {
    this.#lastComplaint = "";
    this.#failedTries = 0;
    if (version === VERSION) return [{ event: "worker.connected", properties: { host, pid, start_time } }];
    const error = `The launcher "${this.#launcher.name}" started fabro ${version} on ${host}, and the supervisor is ${VERSION}. Install the same version there, and resume the run.`;
    return failure(this.#run.state, "launch_failed", error);
  }

  /** `crash` is what the run is to count as one, if anything. */
  afterExit(hadRun: boolean, { clean, crash }: WorkerEnd): { events: EventDraft[]; crash: string | undefined } {
    const { state, files } = this.#run;
    const isGone = clean && crash === undefined;
    if (hadRun && !isGone) this.#wait(BEATS_BEFORE_SUCCESSOR);
    if (isFinished(state.phase)) return { events: [], crash: undefined };
    if (crash === undefined)
      return { events: hadRun && isGone ? [{ event: "worker.stopped", properties: {} }] : [], crash };
    const behind = `behind the launcher "${this.#launcher.name}" ${crash}`;
    if (hadRun)
      return {
        events: [],
        crash: `${behind}. The next starts in ${Math.round(this.waitMs / 1000)} s, when this one is sure to have stopped`,
      };

    const said = excerpt(lastLines(endOfLog(files.workerLog), 1), 300);
    const complaint = `${behind} before it answered${said && `: ${said}`}`;
    if (state.startedAt === undefined) return { events: [], crash: complaint };
    // It has worked before, so the network or the cluster is taken to be down for a while.
    this.#wait(Math.min(++this.#failedTries, MAX_BEATS_BETWEEN_TRIES));
    const isNews = complaint !== this.#lastComplaint;
    this.#lastComplaint = complaint;
    return {
      events: isNews ? [notice("warn", "launcher_failed", `The worker ${complaint}. Trying again until it does.`)] : [],
      crash: undefined,
    };
  }

  /** For a run that is cancelled with no worker to end what the last one started. */
  warningsOfLeftovers(): EventDraft[] {
    const { hasRemoteWorker, activeStages, cancelRequested } = this.#run.state;
    if (!cancelRequested) return [];
    const groups = [...activeStages].flatMap(({ processes }) => processes.slice(-1)).map(({ pid }) => pid);
    const message = `The last worker was lost. If it was killed outright, its commands may still be running on its host. The last of their process groups: ${groups.join(", ")}.`;
    return hasRemoteWorker && groups.length > 0 ? [notice("warn", "far_processes_left", message)] : [];
  }

  #wait(beats: number, alreadyMs = 0): void {
    this.#notBefore = performance.now() + beats * this.#heartbeatMs - alreadyMs;
  }
}

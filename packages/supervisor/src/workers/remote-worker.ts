import type { Environment, EventDraft, LauncherSettings } from "@fabro/protocol";
import {
  excerpt,
  HEARTBEATS_BEFORE_RELAUNCH,
  hasOwnDisk,
  isFinished,
  lastLines,
  notice,
  shortId,
  VERSION,
  withoutCredentials,
} from "@fabro/protocol";
import { endOfLog } from "@fabro/system";
import { failure } from "../runs/endings.ts";
import type { Run } from "../runs/run.ts";
import type { WorkerHello } from "./heartbeat.ts";
import { type SpawnedWorker, spawnByCommand } from "./spawn-worker.ts";
import type { WorkerEnd } from "./worker-link.ts";

const BEATS_BETWEEN_FIRST_TRIES = 0.2;
const MAX_BEATS_BETWEEN_TRIES = 12;

/** Launch and retry rules for a run behind a launcher, where an unreachable worker may still be running. */
export class RemoteWorker {
  readonly #run: Run;
  readonly #heartbeatMs: number;
  /** On the monotonic clock. */
  #notBefore = 0;
  #lastLaunchError = "";
  #failedTries = 0;

  constructor(run: Run, heartbeatMs: number) {
    this.#run = run;
    this.#heartbeatMs = heartbeatMs;
    const { hasRemoteWorker, endedAt } = run.state;
    // The old worker may have had heartbeats until this supervisor started, or until the run ended.
    const sinceEnd = endedAt ? Math.max(0, Date.now() - Date.parse(endedAt)) : undefined;
    if (hasRemoteWorker)
      this.#wait(HEARTBEATS_BEFORE_RELAUNCH, sinceEnd ?? (run.wasIdleWhenOpened ? performance.now() : 0));
  }

  /** Read each time, because a resume may change the launcher. */
  get #launcher(): LauncherSettings {
    return this.#run.state.spec.settings.launcher as LauncherSettings;
  }

  /** How long until another worker may start. */
  get waitMs(): number {
    return Math.max(0, this.#notBefore - performance.now());
  }

  /** The launcher gets the submitter's environment without credentials or repository settings. Keys go by stdin. */
  launch(env: Environment): SpawnedWorker {
    return spawnByCommand(this.#launcher.command, withoutCredentials(env, {}))(this.#run.files.workerLog);
  }

  /** Returns `worker.connected`, or the events that fail the run if the worker's version differs. */
  admit({ version, host, pid, start_time }: WorkerHello): EventDraft[] {
    this.#lastLaunchError = "";
    this.#failedTries = 0;
    if (version === VERSION) return [{ event: "worker.connected", properties: { host, pid, start_time } }];
    const error = `The launcher "${this.#launcher.name}" started fabro ${version} on ${host}, and the supervisor is ${VERSION}. Install the same version there, and resume the run.`;
    return failure(this.#run.state, "launch_failed", error);
  }

  /** The returned `crash` is set only if this exit counts toward the run's crash limit. */
  afterExit(hadRun: boolean, { clean, crash }: WorkerEnd): { events: EventDraft[]; crash: string | undefined } {
    const { state, files } = this.#run;
    const isGone = clean && crash === undefined;
    if (hadRun && !isGone) this.#wait(HEARTBEATS_BEFORE_RELAUNCH);
    if (isFinished(state.phase)) return { events: [], crash: undefined };
    if (crash === undefined)
      return { events: hadRun && isGone ? [{ event: "worker.stopped", properties: {} }] : [], crash };
    const behind = `behind the launcher "${this.#launcher.name}" ${crash}`;
    if (hadRun) return { events: [], crash: behind };

    const lastLogLine = excerpt(lastLines(endOfLog(files.workerLog), 1), 300);
    const lacksNode = hasOwnDisk(state.spec.settings) && /node: (?:command )?not found/.test(lastLogLine);
    const hint = lacksNode ? " (install Node 20 or later there, on the PATH that a command gets)" : "";
    const launchError = `${behind} before it answered${lastLogLine && `: ${lastLogLine}`}${hint}`;
    // A sandbox costs money all the while, so it is not tried for ever.
    const isHopeless = this.#launcher.daytona && this.#failedTries >= MAX_BEATS_BETWEEN_TRIES;
    if (state.startedAt === undefined || isHopeless) {
      this.#wait(BEATS_BETWEEN_FIRST_TRIES);
      return { events: [], crash: launchError };
    }
    // The launcher has worked before, so assume a temporary outage of the network or the cluster.
    this.#wait(Math.min(++this.#failedTries, MAX_BEATS_BETWEEN_TRIES));
    const isNewError = launchError !== this.#lastLaunchError;
    this.#lastLaunchError = launchError;
    return {
      events: isNewError ? [notice("warn", "launcher_failed", `The worker ${launchError}. Retrying.`)] : [],
      crash: undefined,
    };
  }

  /** Warns when a run is cancelled with no worker there to end the last one's processes, or to fetch its files. */
  warningsOfLeftovers(): EventDraft[] {
    const { hasRemoteWorker, activeStages, cancelRequested, hasWorkspace, spec, runId } = this.#run.state;
    if (!cancelRequested) return [];
    const groups = [...activeStages].flatMap(({ processes }) => processes.slice(-1)).map(({ pid }) => pid);
    const message = `The last worker was lost. If it was force-killed, its commands may still be running on its host. Check these process groups there: ${groups.join(", ")}.`;
    const ofFiles = `No worker could be reached, so the run's latest files stay on its machine. To fetch them and go on: fabro resume ${shortId(runId)}`;
    return [
      ...(hasRemoteWorker && groups.length > 0 ? [notice("warn", "far_processes_left", message)] : []),
      ...(hasWorkspace && hasOwnDisk(spec.settings) ? [notice("warn", "remote_files_kept", ofFiles)] : []),
    ];
  }

  #wait(beats: number, alreadyMs = 0): void {
    this.#notBefore = performance.now() + beats * this.#heartbeatMs - alreadyMs;
  }
}

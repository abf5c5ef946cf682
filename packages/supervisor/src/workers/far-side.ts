import { readFileSync } from "node:fs";
import { notice } from "@fabro/protocol/drafts";
import type { EventDraft } from "@fabro/protocol/events";
import { BEATS_BEFORE_SUCCESSOR } from "@fabro/protocol/limits";
import { type Environment, withoutCredentials } from "@fabro/protocol/secrets";
import type { RunSettings } from "@fabro/protocol/spec";
import { isFinished } from "@fabro/protocol/status";
import { excerpt, lastLines } from "@fabro/protocol/text";
import { VERSION } from "@fabro/protocol/version";
import { failure } from "../endings.ts";
import type { Run } from "../run.ts";
import type { Greeting } from "./contact.ts";
import { commandLauncher, type LaunchedWorker } from "./launcher.ts";
import type { WorkerEnd } from "./worker-link.ts";

/** What is different about a run behind a launcher, where a worker that cannot be reached may still be at work. */
export class FarSide {
  readonly #run: Run;
  readonly #launcher: NonNullable<RunSettings["launcher"]>;
  readonly #heartbeatMs: number;
  /** On the monotonic clock. */
  #notBefore = 0;
  #lastComplaint = "";

  constructor(run: Run, launcher: NonNullable<RunSettings["launcher"]>, heartbeatMs: number) {
    this.#run = run;
    this.#launcher = launcher;
    this.#heartbeatMs = heartbeatMs;
    const { hasFarWorker, endedAt } = run.state;
    // The last supervisor may have been in contact until this moment, or until the run ended.
    if (hasFarWorker) this.#wait(BEATS_BEFORE_SUCCESSOR, endedAt ? Math.max(0, Date.now() - Date.parse(endedAt)) : 0);
  }

  /** How long until another worker may start. */
  get waitMs(): number {
    return Math.max(0, this.#notBefore - performance.now());
  }

  /** The command gets the submitter's environment, which has what ssh and schedulers need. Keys go down the pipe. */
  launch(env: Environment): LaunchedWorker {
    return commandLauncher(
      this.#launcher.command,
      withoutCredentials(env, this.#run.state.spec.settings),
    )(this.#run.files.workerLog);
  }

  /** The events that let a worker have the run, or that end the run. */
  admit({ version, host, pid, start_time }: Greeting): EventDraft[] {
    this.#lastComplaint = "";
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

    const said = excerpt(lastLines(readFileSync(files.workerLog, "utf8"), 1), 300);
    const complaint = `${behind} before it answered${said && `: ${said}`}`;
    if (state.startedAt === undefined) return { events: [], crash: complaint };
    // It has worked before, so the network or the cluster is taken to be down for a while.
    this.#wait(1);
    const isNews = complaint !== this.#lastComplaint;
    this.#lastComplaint = complaint;
    return {
      events: isNews ? [notice("warn", "launcher_failed", `The worker ${complaint}. Trying again until it does.`)] : [],
      crash: undefined,
    };
  }

  #wait(beats: number, alreadyMs = 0): void {
    this.#notBefore = performance.now() + beats * this.#heartbeatMs - alreadyMs;
  }
}

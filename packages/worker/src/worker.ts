import { hostname } from "node:os";
import type { Readable, Writable } from "node:stream";
import { setStreamPause } from "@fabro/models/client";
import type { AskTurnConfig, Environment, Received } from "@fabro/protocol";
import { MAX_MISSED_HEARTBEATS, messageOf, notice, VERSION } from "@fabro/protocol";
import { ControlMessage } from "@fabro/protocol/events";
import { identify } from "@fabro/system";
import { readMessages } from "@fabro/system/pipe";
import { ActiveRun } from "./active-run.ts";
import { AskTurn, foldSessionLine } from "./ask/turn.ts";
import { Outbox } from "./outbox.ts";
import { foldRunLine, Replay } from "./replay.ts";

export interface WorkerStdio {
  input: Readable;
  output: Writable;
  log(line: string): void;
  /** Aborts on SIGTERM. */
  signal: AbortSignal;
}

type Job = Pick<ActiveRun, "reporter" | "execute" | "handleControl"> &
  Partial<Pick<ActiveRun, "supervisor" | "runTools">>;

/** A job whose journal is still arriving. */
interface PendingJob {
  add(piece: string): void;
  finish(): Job;
}

type Phase =
  | { at: "waiting" }
  | { at: "replaying"; job: PendingJob; linesLeft: number }
  | { at: "running"; run: Job; finished: Promise<void> };

/** Runs one run or Ask Fabro turn over two pipes. Resolves with the exit code once its children have exited. */
export function runWorker(stdio: WorkerStdio): Promise<number> {
  return new Worker(stdio).run();
}

function replaying(env: Environment, ask: AskTurnConfig | undefined, outbox: Outbox): PendingJob {
  const pending = <Folded>(replay: Replay<Folded>, create: (folded: Folded) => Job): PendingJob => ({
    add: (piece) => replay.add(piece),
    finish: () => create(replay.finish()),
  });
  return ask
    ? pending(new Replay(foldSessionLine), (session) => new AskTurn(session, env, ask, outbox))
    : pending(new Replay(foldRunLine), (run) => new ActiveRun(run, env, outbox));
}

/** On a remote worker, takes PATH, HOME and scheduler variables such as the GPUs to use from this machine. */
function onThisMachine(env: Environment): Environment {
  const machineEnv = process.env as Environment;
  const isOfMachine = ([name]: [string, string]): boolean =>
    /^(?:PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|XDG_\w+|SSH_\w+|SLURM_\w+|\w+_VISIBLE_DEVICES)$/.test(name);
  const ofRun = Object.entries(env).filter((variable) => !isOfMachine(variable));
  return { ...machineEnv, ...Object.fromEntries(ofRun) };
}

class Worker {
  readonly #stdio: WorkerStdio;
  readonly #stop = new AbortController();
  readonly #outbox: Outbox;
  /** Notices about lines skipped before the run started, which are emitted once it does. */
  readonly #earlyNotices: string[] = [];
  #phase: Phase = { at: "waiting" };
  #exitCode = 0;
  /** Stops a remote worker whose supervisor goes silent, since a broken connection may never close stdin. */
  #silenceTimer: NodeJS.Timeout | undefined;

  constructor(stdio: WorkerStdio) {
    this.#stdio = stdio;
    this.#outbox = new Outbox(stdio.output, this.#stop.signal);
  }

  async run(): Promise<number> {
    const { input, output, signal } = this.#stdio;
    const stop = (): void => this.#stop.abort(new Error("The worker is stopping."));
    const stopped = new Promise((resolve) => this.#stop.signal.addEventListener("abort", resolve));
    signal.addEventListener("abort", stop);
    output.on("error", stop);
    void readMessages(input, ControlMessage, (received) => this.#receive(received)).then(stop);
    await stopped;
    clearTimeout(this.#silenceTimer);
    if (this.#phase.at === "running") await this.#phase.finished;
    return this.#exitCode;
  }

  #receive(received: Received<ControlMessage>): void {
    if (this.#stop.signal.aborted) return;
    try {
      if (received.kind === "message") this.#handle(received.message);
      else if (received.kind === "skipped") this.#notice("warn", `The worker skipped ${received.reason}`);
      else this.#crash(`The worker was sent ${received.reason}`);
    } catch (error) {
      this.#crash(`The worker could not handle a message from the supervisor: ${messageOf(error)}`);
    }
  }

  #handle(message: ControlMessage): void {
    const phase = this.#phase;
    if (message.type === "worker.hello") {
      this.#greet(message.heartbeat_ms);
    } else if (message.type === "worker.pace") {
      setStreamPause(message.rest_ms);
    } else if (message.type === "heartbeat") {
      this.#outbox.send({ type: "heartbeat" });
    } else if (message.type === "run.start" && phase.at === "waiting") {
      const env = this.#silenceTimer ? onThisMachine(message.env) : message.env;
      this.#phase = {
        at: "replaying",
        job: replaying(env, message.ask, this.#outbox),
        linesLeft: message.replay_lines,
      };
    } else if (message.type === "run.replay" && phase.at === "replaying") {
      phase.job.add(message.text);
      if (--phase.linesLeft <= 0) this.#start(phase.job.finish());
    } else if (message.type === "run.start" || message.type === "run.replay" || phase.at !== "running") {
      throw new Error(`${message.type} arrived out of order.`);
    } else if (message.type === "journal.ack") {
      this.#outbox.acknowledge(message.id);
    } else if (message.type === "tools.text") {
      phase.run.runTools?.receive(message.channel, message.text);
    } else if (message.type === "image") {
      this.#outbox.images.receive(message.id, message.base64);
    } else if (
      message.type === "remote.reply" ||
      message.type === "transfer.piece" ||
      message.type === "transfer.ack"
    ) {
      phase.run.supervisor?.receive(message);
    } else {
      phase.run.handleControl(message);
    }
  }

  #greet(heartbeatMs: number): void {
    const { input, output, log } = this.#stdio;
    const giveUp = (): void => {
      log("The supervisor has gone silent, so the worker stops.");
      this.#exitCode = 1;
      this.#stop.abort(new Error("The worker is stopping."));
    };
    this.#silenceTimer = setTimeout(giveUp, MAX_MISSED_HEARTBEATS * heartbeatMs);
    input.on("data", () => this.#stop.signal.aborted || this.#silenceTimer?.refresh());
    // A login banner may not have ended with a newline.
    output.write("\n");
    this.#outbox.send({ type: "worker.hello", version: VERSION, host: hostname(), ...identify(process.pid) });
  }

  #start(run: Job): void {
    const { signal } = this.#stop;
    for (const message of this.#earlyNotices) run.reporter.emit(notice("warn", "bad_control_line", message));
    const finished = run
      .execute(signal)
      .then(() => this.#outbox.synced())
      .then(
        () => this.#stop.abort(),
        (error: unknown) => {
          if (signal.aborted) return;
          this.#stdio.log(error instanceof Error ? `${error.stack}` : String(error));
          this.#crash(`The worker had an internal error: ${messageOf(error)}`, "internal_error");
        },
      );
    this.#phase = { at: "running", run, finished };
  }

  #notice(level: "warn" | "error", message: string, code = "bad_control_line"): void {
    this.#stdio.log(message);
    if (this.#phase.at === "running") this.#phase.run.reporter.emit(notice(level, code, message));
    else this.#earlyNotices.push(message);
  }

  #crash(message: string, code?: string): void {
    this.#notice("error", message, code);
    this.#exitCode = 1;
    this.#stop.abort(new Error(message));
  }
}

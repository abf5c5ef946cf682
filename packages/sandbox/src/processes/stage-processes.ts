import { constants } from "node:os";
import type { Readable } from "node:stream";
import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import type { Environment, ProcessId, Redactor } from "@fabro/protocol";
import { PROCESS_MARKER, untilAborted, withTimeLimit } from "@fabro/system";
import type { HeldShell, Sandbox, ShellPlace, StreamName } from "../sandbox.ts";
import { endMarked, KILL_GRACE_MS } from "./terminate.ts";

/** How long to go on reading after the shell's exit when something in the background holds the pipe open. */
const LATE_OUTPUT_MS = 30;

/** Delays the search for processes that left their group, so that the request after an interrupt is sent first. */
const SWEEP_DELAY_MS = 25;

/** Limits reading to 64 MiB a second. Otherwise a flooding process and its reader would each use a whole core. */
const READ_WINDOW = { length: 1024 * 1024, ms: 16 };

export interface ShellRequest {
  script: string;
  /** Added to the stage's environment. */
  env?: Environment;
  signal: AbortSignal;
  timeoutMs: number | undefined;
  killGraceMs?: number;
  /** Journals the start. The script runs only after this resolves. */
  announce(id: ProcessId): Promise<void>;
  /** Reading pauses until a returned promise settles. */
  onOutput(stream: StreamName, text: string): Promise<void> | undefined;
}

export type ShellEnding = { termination: "exited"; exitCode: number } | { termination: "timed_out" | "cancelled" };

/** Returns a function to call after each read. If that returns a promise, await it before reading again. */
function readThrottle(): (length: number) => Promise<void> | undefined {
  let left = READ_WINDOW.length;
  let endsAt = performance.now() + READ_WINDOW.ms;
  return (length) => {
    left -= length;
    if (left > 0) return undefined;
    const waitMs = Math.max(0, endsAt - performance.now());
    left = READ_WINDOW.length;
    endsAt = performance.now() + waitMs + READ_WINDOW.ms;
    return delay(waitMs);
  };
}

const keyOf = ({ pid, start_time }: ProcessId): string => `${pid} ${start_time}`;

export interface StageProcessOptions extends ShellPlace {
  sandbox: Sandbox;
  redactor: Redactor;
  runId: string;
  stageId: string;
  /** Awaited before each process starts. The wait does not count toward a command's timeout. */
  ready?: () => Promise<void>;
}

/** The processes of one stage. What a script leaves in the background lives until `close`. */
export class StageProcesses {
  readonly #options: StageProcessOptions;
  readonly #marker: string;
  readonly #lingering = new Set<HeldShell>();
  /** The marker of each shell that was started. */
  readonly #markers = new Map<string, string>();
  readonly #sweeps = new Set<Promise<void>>();
  #started = 0;

  constructor(options: StageProcessOptions) {
    this.#options = options;
    this.#marker = `${options.runId}/${encodeURIComponent(options.stageId)}/`;
  }

  /** Resolves once a process would start without waiting. A caller with a time limit of its own awaits this first. */
  async whenReady(signal: AbortSignal): Promise<void> {
    const { ready } = this.#options;
    if (ready) await untilAborted(ready(), signal);
  }

  /** On an abort or a timeout it resolves once the script's process group is gone. */
  async run(request: ShellRequest): Promise<ShellEnding> {
    if (request.script.includes("\0")) throw new Error("A command cannot contain a NUL character.");
    // A command that is cancelled while it waits is still announced, like any other, but its script never runs.
    await this.whenReady(request.signal).catch((error: unknown) => request.signal.aborted || Promise.reject(error));
    const { shell, marker } = await this.#spawn(request.env ?? {}, "ignore");
    const readers = [this.#read(shell.stdout, "stdout", request), this.#read(shell.stderr, "stderr", request)];
    try {
      await request.announce(shell.id);
    } catch (error) {
      shell.abandon();
      throw error;
    }

    const ending = await this.#runToEnd(shell, request);
    if (ending.termination !== "exited") {
      await shell.end(request.killGraceMs ?? KILL_GRACE_MS);
      const sweep = delay(SWEEP_DELAY_MS)
        .then(() => endMarked(this.#options.sandbox, [marker]))
        .finally(() => this.#sweeps.delete(sweep));
      this.#sweeps.add(sweep);
    }
    await Promise.all(readers.map((finish) => finish()));
    if (!shell.stdout.readable && !shell.stderr.readable && !shell.isRunning()) this.#lingering.delete(shell);
    return ending;
  }

  /** Starts a program that talks over stdin and stdout, and lives until `close`. `signal` only cancels the start. */
  async serve(
    script: string,
    env: Environment,
    announce: ShellRequest["announce"],
    signal: AbortSignal,
  ): Promise<HeldShell> {
    await this.whenReady(signal);
    const { shell } = await this.#spawn(env, "pipe");
    await announce(shell.id);
    shell.release(script);
    return shell;
  }

  /**
   * Ends whatever these commands or programs left running, except what left their group and started before `since`.
   * Ids from an earlier worker are skipped.
   */
  async end(ids: readonly ProcessId[], since?: number): Promise<void> {
    const markers = ids.flatMap((id) => this.#markers.get(keyOf(id)) ?? []);
    if (markers.length === 0) return;
    const keys = new Set(ids.map(keyOf));
    const shells = [...this.#lingering].filter(({ id }) => keys.has(keyOf(id)));
    await Promise.all(shells.map((shell) => shell.end(KILL_GRACE_MS)));
    await endMarked(this.#options.sandbox, markers, since);
  }

  async close(): Promise<void> {
    if (this.#started === 0) return;
    await Promise.all([...this.#lingering].map((shell) => shell.end(KILL_GRACE_MS)));
    await Promise.all([...this.#sweeps, endMarked(this.#options.sandbox, [this.#marker])]);
    for (const { stdin, stdout, stderr } of this.#lingering)
      for (const stream of [stdin, stdout, stderr]) stream?.destroy();
    this.#lingering.clear();
  }

  async #spawn(own: Environment, stdin: "ignore" | "pipe"): Promise<{ shell: HeldShell; marker: string }> {
    const { sandbox, cwd, env, envInside = {}, alsoReadable } = this.#options;
    const marker = `${this.#marker}${++this.#started}/`;
    const inside = Object.fromEntries(Object.entries(envInside).filter(([name]) => !(name in own)));
    const place = { cwd, env: { ...env, ...own, [PROCESS_MARKER]: marker }, envInside: inside, alsoReadable };
    const shell = await sandbox.startShell(place, stdin);
    this.#lingering.add(shell);
    this.#markers.set(keyOf(shell.id), marker);
    return { shell, marker };
  }

  #runToEnd(shell: HeldShell, { script, signal, timeoutMs }: ShellRequest): Promise<ShellEnding> {
    if (signal.aborted) shell.abandon();
    else shell.release(script);
    return withTimeLimit(timeoutMs, signal, (limited) => untilAborted(shell.exited, limited)).then(
      (exit) => ({
        termination: "exited",
        exitCode: exit.exitCode ?? 128 + constants.signals[exit.signal ?? "SIGKILL"],
      }),
      () => ({ termination: signal.aborted ? "cancelled" : "timed_out" }),
    );
  }

  /** Returns a function that drains the pipe. Later output is read and dropped, so that its writer never blocks. */
  #read(stream: Readable, name: StreamName, { onOutput }: ShellRequest): () => Promise<void> {
    const redacting = this.#options.redactor.stream();
    const closed = new Promise<void>((resolve) => stream.once("end", resolve).once("close", resolve));
    let phase: "running" | "finishing" | "finished" = "running";
    const throttle = readThrottle();
    stream.setEncoding("utf8").on("error", () => stream.destroy());
    stream.on("data", (chunk: string) => {
      const text = phase === "finished" ? "" : redacting.push(chunk);
      const backlog = text === "" ? undefined : onOutput(name, text);
      const rest = throttle(chunk.length);
      if (!(backlog ?? rest) || phase === "finishing") return;
      stream.pause();
      void Promise.all([backlog, rest]).then(() => stream.resume());
    });
    return async () => {
      phase = "finishing";
      stream.resume();
      // The turn after the timer lets a busy event loop poll the pipe once more.
      await Promise.race([closed, delay(LATE_OUTPUT_MS).then(() => nextTurn())]);
      phase = "finished";
      const rest = redacting.flush();
      if (rest !== "") void onOutput(name, rest);
    };
  }
}

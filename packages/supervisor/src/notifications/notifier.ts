import { setMaxListeners } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { JournalEvent, NotificationTarget } from "@fabro/protocol";
import { endsRun, isFinished, messageOf, notice, withoutCredentials } from "@fabro/protocol";
import { signalMarked } from "@fabro/system";
import type { Run } from "../runs/run.ts";
import { readEnvironment, readTargets } from "../storage/run-files.ts";
import { messageFor, shouldNotify } from "./message.ts";
import { type SenderEnvironment, send, senderMarker, sendToDesktop } from "./send.ts";

const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 15 * 60_000;
/** About five hours of tries. */
const MAX_ATTEMPTS = 30;

/** A damaged record costs a repeated message at worst, and must not stop the others. */
function parsed<Value>(text: string): Value | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export interface NotifierOptions {
  /** A directory with a file for each run that may have unsent messages, holding the environment of its commands and proxy. */
  outbox: string;
  pageOf(runId: string): string | null;
  signal: AbortSignal;
  log(message: string): void;
}

/**
 * Sends one run's notifications. Pending ones are the journal's events minus those settled in notifications.jsonl,
 * so a restart loses no message and repeats none that was confirmed. Nothing in a run ever waits for this.
 */
export class Notifier {
  readonly #run: Run;
  readonly #options: NotifierOptions;
  readonly #targets: NotificationTarget[];
  readonly #marker: string;
  /** Attempts so far, by message id. Infinity once the message is sent or abandoned. */
  readonly #attempts = new Map<string, number>();
  /** Questions that got no desktop notification because someone was watching the run. */
  readonly #unannounced: JournalEvent[] = [];
  #environment: SenderEnvironment;
  #busy = 0;

  constructor(run: Run, options: NotifierOptions) {
    this.#run = run;
    this.#targets = readTargets(run.files);
    const closed = new AbortController();
    setMaxListeners(0, closed.signal);
    this.#options = {
      ...options,
      signal: this.#targets.length > 0 ? AbortSignal.any([options.signal, closed.signal]) : options.signal,
    };
    this.#marker = join(options.outbox, run.id);
    const env = { PATH: process.env.PATH ?? "", HOME: process.env.HOME ?? "" };
    this.#environment = { env, cwd: run.state.spec.source_directory, signal: this.#options.signal };
    const isUnfinished = !isFinished(run.state.phase);
    if (isUnfinished) this.#open();
    run.on("unwatched", () => {
      for (const event of this.#unannounced.splice(0)) if (!this.#isStale(event)) this.#consider(event);
    });
    run.on("closing", () => closed.abort());
    run.on("events", (events) => {
      if (events.some(({ event }) => event === "run.queued")) this.#open();
      for (const event of events) this.#consider(event);
      if (this.#targets.length > 0 && events.some(endsRun)) this.#track(Promise.resolve());
    });
    if (this.#targets.length > 0 && (isUnfinished || existsSync(this.#marker)))
      this.#track(this.#catchUp(run.state.lastSeq));
  }

  /** Reads the environment now, because its file is deleted when the run ends, before the final notification. */
  #open(): void {
    try {
      const { files, state } = this.#run;
      if (existsSync(files.env))
        this.#environment.env = withoutCredentials(readEnvironment(files), state.spec.settings);
      if (this.#targets.length === 0) return;
      mkdirSync(this.#options.outbox, { recursive: true });
      writeFileSync(this.#marker, JSON.stringify(this.#environment.env), { mode: 0o600 });
    } catch (error) {
      this.#options.log(`Run ${this.#run.id}: ${messageOf(error)}`);
    }
  }

  async #catchUp(lastSeq: number): Promise<void> {
    const { files, journal } = this.#run;
    if (this.#run.state.startedAt !== undefined) {
      this.#environment.env = parsed(readFileSync(this.#marker, "utf8")) ?? this.#environment.env;
      await signalMarked(senderMarker(this.#run.id), "SIGKILL");
    }
    const record = existsSync(files.sends) ? readFileSync(files.sends, "utf8") : "";
    const whole = record.slice(0, record.lastIndexOf("\n") + 1);
    if (whole !== record) writeFileSync(files.sends, whole);
    for (const line of whole.split("\n").slice(0, -1)) {
      const entry = parsed<{ id: string; attempt: number; status: string }>(line);
      if (entry) this.#attempts.set(entry.id, entry.status === "failed" ? entry.attempt : Number.POSITIVE_INFINITY);
    }
    for await (const line of journal.linesFrom(1)) {
      const event: JournalEvent = JSON.parse(line);
      if (event.seq <= lastSeq) this.#consider(event);
    }
  }

  #consider(event: JournalEvent): void {
    const run = this.#run;
    // A failure to notify is itself a notice, which must not be sent on in turn.
    if (event.event === "run.notice" && event.properties.code === "notification_failed") return;
    for (const target of this.#targets)
      if (shouldNotify(target, event, run.state)) this.#track(this.#deliver(target, event));
    if (
      this.#targets.length > 0 ||
      this.#environment.env.FABRO_DESKTOP_NOTIFICATIONS === "0" ||
      !shouldNotify({}, event, run.state)
    )
      return;
    // Many machines have no desktop, so this is tried once and a failure is ignored.
    if (run.watchers === 0)
      this.#track(sendToDesktop(messageFor(run, event, "desktop", this.#options.pageOf(run.id)), this.#environment));
    else if (event.event === "interview.started") this.#unannounced.push(event);
  }

  #isStale(event: JournalEvent): boolean {
    return (
      event.event === "interview.started" &&
      this.#run.state.questions.get(event.properties.question_id)?.closed !== undefined
    );
  }

  #track(work: Promise<unknown>): void {
    const { signal, log } = this.#options;
    this.#busy++;
    work
      .finally(() => {
        if (--this.#busy === 0 && isFinished(this.#run.state.phase) && !signal.aborted)
          rmSync(this.#marker, { force: true });
      })
      .catch(
        (error: unknown) => signal.aborted || log(`Run ${this.#run.id}: a notification failed: ${messageOf(error)}`),
      );
  }

  async #deliver(target: NotificationTarget, event: JournalEvent): Promise<void> {
    const run = this.#run;
    const { signal } = this.#options;
    const message = messageFor(run, event, target.name, this.#options.pageOf(run.id));
    for (let attempt = (this.#attempts.get(message.id) ?? 0) + 1; attempt <= MAX_ATTEMPTS; attempt++) {
      if (this.#isStale(event) || !existsSync(run.files.directory)) return;
      const error = await send(target, message, this.#environment);
      if (error !== undefined) signal.throwIfAborted();
      const status = error === undefined ? "sent" : attempt < MAX_ATTEMPTS ? "failed" : "abandoned";
      const entry = {
        id: message.id,
        ts: new Date().toISOString(),
        target: target.name,
        event: event.event,
        attempt,
        status,
        error,
      };
      try {
        appendFileSync(run.files.sends, `${JSON.stringify(entry)}\n`, { mode: 0o600, flush: true });
      } catch (cause) {
        this.#options.log(`Run ${run.id}: a notification was not recorded: ${messageOf(cause)}`);
      }
      if (error === undefined) return;
      if (attempt === 1) {
        const failed = notice(
          "warn",
          "notification_failed",
          `The notification "${target.name}" was not delivered: ${error}. It will be tried again.`,
        );
        await run.exclusively((append) => (isFinished(run.state.phase) ? undefined : append([failed]))).catch(() => {});
      }
      await delay(Math.min(FIRST_RETRY_MS * 2 ** (attempt - 1), MAX_RETRY_MS), undefined, { signal });
    }
  }
}

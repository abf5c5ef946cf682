import { notice } from "@fabro/protocol/drafts";
import { type ControlMessage, type Received, WorkerMessage } from "@fabro/protocol/envelopes";
import { codeOf, messageOf } from "@fabro/protocol/errors";
import type { EventDraft, JournalEvent, LiveEvent } from "@fabro/protocol/events";
import { readMessages } from "@fabro/protocol/node/pipe";
import type { Environment } from "@fabro/protocol/secrets";
import type { Actor } from "@fabro/protocol/shapes";
import { endsRun, isFinished } from "@fabro/protocol/status";
import { withLooseEnds } from "../endings.ts";
import type { Append, Run, WorkerHandle } from "../run.ts";
import { storeArtifact } from "../storage/artifacts.ts";
import { Contact } from "./contact.ts";
import { envelopesFor } from "./envelopes.ts";
import type { LaunchedWorker } from "./launcher.ts";
import { appendToStageLog } from "./stage-logs.ts";
import { WorkerInput } from "./worker-input.ts";

/** Long enough for a worker to end a command, which gets two seconds of its own. */
const EXIT_GRACE_MS = 5000;
const MAX_INBOX = 2000;
const MAX_SKIP_NOTICES = 20;

type Mail = { draft: EventDraft; id?: string } | { live: LiveEvent };

export interface WorkerEnd {
  /** It exited by itself with code 0, so it has ended its own children. */
  clean: boolean;
  /** Unless we asked it to stop or the run ended: what happened, completing "The worker ...". */
  crash: string | undefined;
}

/** The two pipes to one launched worker: journals what it says, and forwards what the journal accepts for it. */
export class WorkerLink implements WorkerHandle {
  readonly pid: number | undefined;
  /** Resolves once the worker is gone and all that it said is journaled. */
  readonly ended: Promise<WorkerEnd>;
  readonly contact: Contact | undefined;
  readonly #run: Run;
  readonly #worker: LaunchedWorker;
  readonly #input: WorkerInput;
  /** Live events wait here too, so that watchers get everything in the order it was sent. */
  #inbox: Mail[] = [];
  #flushing: Promise<void> | undefined;
  #listening = true;
  #askedToStop = false;
  #violation: string | undefined;
  #skipped = 0;
  #restMs = 0;
  #killer: NodeJS.Timeout | undefined;

  /** With `heartbeatMs` the worker is behind a launcher, and has to answer before it is given the run. */
  constructor(run: Run, worker: LaunchedWorker, heartbeatMs?: number) {
    this.#run = run;
    this.#worker = worker;
    this.pid = worker.process?.pid;
    this.#input = new WorkerInput(worker.stdin);
    this.contact =
      heartbeatMs === undefined
        ? undefined
        : new Contact(
            heartbeatMs,
            (message) => this.#send(message),
            (why) => this.#reject(why),
          );
    this.ended = this.#watch();
  }

  /** Must be called in the run's exclusive turn, so that each event is either replayed or forwarded. */
  begin(env: Environment): void {
    // A worker that is to carry out a cancel gets its grace once it has read the journal.
    this.#input
      .replay({ env, journal: this.#run.journal }, () => this.#killer?.refresh())
      .catch((error: unknown) => this.#reject(`could not be sent its journal (${messageOf(error)})`));
    this.#run.on("events", this.#forward, this);
  }

  get isStopping(): boolean {
    return this.#askedToStop || !this.#listening;
  }

  withdraw(steerId: string, actor: Actor): void {
    this.#send({ type: "run.steer.withdraw", steer_id: steerId, actor });
  }

  setStreamRest(restMs: number): void {
    if (restMs !== this.#restMs) this.#send({ type: "worker.pace", rest_ms: restMs });
    this.#restMs = restMs;
  }

  /** Closes its stdin, which means stop. What it has already said is still journaled. */
  stop(): void {
    this.#askedToStop = true;
    this.#worker.stdin.end();
    // A job that still waits in a queue reads nothing.
    if (this.contact && !this.contact.greeting) this.#worker.kill("SIGTERM");
    this.killAfterGrace();
  }

  /** Stops it and hears no more. Its later events would build on one that was never written. */
  abandon(): void {
    this.#listening = false;
    this.#inbox = [];
    this.#worker.stdout.resume();
    this.stop();
  }

  killAfterGrace(): void {
    this.#killer ??= setTimeout(() => this.#worker.kill(), EXIT_GRACE_MS).unref();
  }

  #send(message: ControlMessage): void {
    this.#input.send(message);
  }

  #forward(events: readonly JournalEvent[]): void {
    for (const envelope of events.flatMap(envelopesFor)) this.#send(envelope);
  }

  async #watch(): Promise<WorkerEnd> {
    await readMessages(this.#worker.stdout, WorkerMessage, (received) => this.#receive(received));
    this.#worker.stdin.end();
    this.killAfterGrace();
    const { clean, how } = await this.#worker.exited;
    while (this.#flushing) await this.#flushing;
    clearTimeout(this.#killer);
    this.contact?.close();
    this.#run.off("events", this.#forward, this);
    const wasExpected = this.#askedToStop || isFinished(this.#run.state.phase);
    return { clean, crash: wasExpected ? undefined : (this.#violation ?? how) };
  }

  #receive(received: Received<WorkerMessage>): void {
    if (!this.#listening) return;
    if (received.kind === "skipped") {
      const source =
        this.contact && !this.contact.greeting
          ? " It came before the worker spoke, as a login banner does. That is harmless; send it to stderr to quiet this."
          : "";
      const message = `The supervisor skipped ${received.reason}${source}`;
      if (++this.#skipped <= MAX_SKIP_NOTICES) this.#post({ draft: notice("warn", "bad_worker_line", message) });
      return;
    }
    if (received.kind === "fatal") return this.#reject(`sent ${received.reason}`);
    const { message } = received;
    this.contact?.heard(message);
    if (message.type === "worker.hello") return void this.#run.emit("changed");
    if (message.type === "heartbeat") return;
    if (message.type === "stage.log") return appendToStageLog(this.#run.files, message.stage_id, message.text);
    if (message.type === "artifact") return this.#keep(message.path, message.base64);
    if (message.event.run_id !== this.#run.id) return this.#reject("sent an event of another run");
    if (message.type === "event") this.#post({ draft: message.event, id: message.event.id });
    else if (!this.#flushing) this.#run.emit("live", message.event);
    else if (this.#inbox.length < MAX_INBOX) this.#post({ live: message.event });
  }

  #keep(path: string, base64: string): void {
    try {
      storeArtifact(this.#run.files, path, base64);
    } catch (error) {
      this.#post({
        draft: notice("warn", "artifacts_failed", `The artifact ${path} was not stored: ${messageOf(error)}`),
      });
    }
  }

  #reject(reason: string): void {
    this.#listening = false;
    this.#violation = reason;
    // A launcher is given the time to end its job.
    this.#worker.kill(this.contact && "SIGTERM");
    this.killAfterGrace();
  }

  #post(mail: Mail): void {
    if (this.#inbox.push(mail) >= MAX_INBOX) this.#worker.stdout.pause();
    // The turn starts after this chunk of stdout is read, so all of its events share one sync.
    this.#flushing ??= Promise.resolve().then(() => this.#flush());
  }

  async #flush(): Promise<void> {
    while (this.#inbox.length > 0) {
      await this.#run
        .exclusively((append) => this.#journalInbox(append))
        .catch((error: unknown) => {
          if (codeOf(error) === "journal_unavailable") return this.abandon();
          // The next worker would send the same, so this has to count as a crash.
          this.#inbox = [];
          this.#worker.stdout.resume();
          this.#reject(`sent an event that could not be journaled (${messageOf(error)})`);
        });
    }
    this.#flushing = undefined;
  }

  async #journalInbox(append: Append): Promise<void> {
    const { state } = this.#run;
    const mail = this.#inbox;
    this.#inbox = [];
    this.#worker.stdout.resume();
    let batch: { draft: EventDraft; id?: string }[] = [];
    const write = async (drafts = batch.map(({ draft }) => draft)): Promise<void> => {
      const id = batch.findLast((sent) => sent.id !== undefined)?.id;
      batch = [];
      await append(drafts);
      if (id !== undefined) this.#send({ type: "journal.ack", id });
    };
    for (const item of mail) {
      // Nothing follows the terminal event.
      if (isFinished(state.phase)) return;
      if ("live" in item) {
        await write();
        this.#run.emit("live", item.live);
      } else if (endsRun(item.draft)) {
        // What is left unsettled depends on the events just before it.
        await write();
        batch = [item];
        await write(withLooseEnds(state, item.draft));
      } else {
        batch.push(item);
      }
    }
    await write();
  }
}

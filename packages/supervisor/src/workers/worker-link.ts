import type { ControlMessage, EventDraft, LiveEvent, Received } from "@fabro/protocol";
import { codeOf, messageOf, notice } from "@fabro/protocol";
import { WorkerMessage } from "@fabro/protocol/events";
import { readMessages, writeMessage } from "@fabro/system/pipe";
import type { MirrorLink } from "../remote/mirror-link.ts";
import { Heartbeat } from "./heartbeat.ts";
import type { WorkerStatus } from "./next-action.ts";
import { sendJournal, type WorkerStart } from "./send-journal.ts";
import type { SpawnedWorker } from "./spawn-worker.ts";
import type { ToolServers } from "./tool-servers.ts";

/** A run or a turn fails once this many of its workers have died. A run's count resets when it makes progress. */
export const MAX_CRASHES = 3;
/** Long enough for a worker to end a command, which gets two seconds of its own. */
const EXIT_GRACE_MS = 5000;
/** For a worker that has to pack its files and send them first. Each piece starts it anew. */
const SENDING_GRACE_MS = 60_000;
const MAX_INBOX = 2000;
const MAX_SKIP_NOTICES = 20;

type InboxItem = { draft: EventDraft; id?: string } | { live: LiveEvent };

export interface WorkerEnd {
  /** The worker exited by itself with code 0, so it has killed its own children. */
  clean: boolean;
  /** Completes "The worker ...". Undefined if we asked the worker to stop or the run has ended. */
  crash: string | undefined;
}

type Recorder = (drafts: readonly EventDraft[]) => Promise<void>;

/** The run or the Ask Fabro session that a worker works for. */
export interface WorkerOwner {
  runId: string;
  /** Once true, the worker's further events are ignored. */
  isFinished(): boolean;
  /** Runs `work` in the journal's exclusive turn, with a function that journals the worker's events. */
  inTurn(work: (record: Recorder) => Promise<void>): Promise<void>;
  onLive(event: LiveEvent): void;
  onHello?(): void;
  /** Returns a notice to journal if the file could not be stored. */
  storeFile?(message: Extract<WorkerMessage, { type: "stage.log" | "artifact" | "image" }>): EventDraft | undefined;
  readImage?(id: string): Promise<Buffer | undefined>;
  /** For a worker with a disk of its own. */
  linkMirror?(send: (message: ControlMessage) => void): MirrorLink;
  linkTools?(send: (message: ControlMessage) => void): ToolServers;
}

/** The stdin and stdout of one worker. Journals the worker's events in order, and then acknowledges them. */
export class WorkerLink {
  readonly pid: number | undefined;
  /** Resolves once the worker has exited and all its events are journaled. */
  readonly ended: Promise<WorkerEnd>;
  readonly heartbeat: Heartbeat | undefined;
  readonly #owner: WorkerOwner;
  readonly #worker: SpawnedWorker;
  readonly #mirror: MirrorLink | undefined;
  readonly #tools: ToolServers | undefined;
  /** Defined while the journal is being sent: the messages that must follow it. */
  #afterJournal: ControlMessage[] | undefined;
  /** Live events wait here too, so that watchers get everything in the order it was sent. */
  #inbox: InboxItem[] = [];
  #flushing: Promise<void> | undefined;
  #listening = true;
  #askedToStop = false;
  #violation: string | undefined;
  #skipped = 0;
  #streamPauseMs = 0;
  #hasBegun = false;
  #killer: NodeJS.Timeout | undefined;
  #sendingKiller: NodeJS.Timeout | undefined;

  /** With `heartbeatMs` the worker is behind a launcher, and has to answer before it is given the run. */
  constructor(owner: WorkerOwner, worker: SpawnedWorker, heartbeatMs?: number) {
    this.#owner = owner;
    this.#worker = worker;
    this.pid = worker.process?.pid;
    worker.stdin.on("error", () => {});
    this.#mirror = owner.linkMirror?.((message) => this.send(message));
    this.#tools = owner.linkTools?.((message) => this.send(message));
    this.heartbeat =
      heartbeatMs === undefined
        ? undefined
        : new Heartbeat(
            heartbeatMs,
            (message) => this.send(message),
            (why) => this.#reject(why),
          );
    this.ended = this.#watch();
  }

  /** Sends the journal's current contents. Later messages are queued until that is done. */
  begin(start: WorkerStart): void {
    this.#hasBegun = true;
    const waiting: ControlMessage[] = [];
    this.#afterJournal = waiting;
    // A worker launched to cancel a run gets its full grace period after it has read the journal.
    sendJournal(this.#worker.stdin, start, () => this.#killer?.refresh())
      .then(() => {
        this.#afterJournal = undefined;
        for (const message of waiting) this.send(message);
      })
      .catch((error: unknown) => this.#reject(`could not be sent its journal (${messageOf(error)})`));
  }

  get status(): WorkerStatus {
    if (this.#askedToStop || !this.#listening) return "stopping";
    if (this.#hasBegun) return "working";
    return this.heartbeat?.hello ? "connected" : "connecting";
  }

  setStreamPause(ms: number): void {
    if (ms !== this.#streamPauseMs) this.send({ type: "worker.pace", rest_ms: ms });
    this.#streamPauseMs = ms;
  }

  send(message: ControlMessage): void {
    if ("actor" in message) this.#mirror?.giveWay();
    // A long replay must not look like a lost connection.
    if (this.#afterJournal && message.type !== "heartbeat") this.#afterJournal.push(message);
    else writeMessage(this.#worker.stdin, message);
  }

  /** Closes the worker's stdin, which tells it to stop. Events that it already sent are still journaled. */
  stop(): void {
    this.#askedToStop = true;
    this.#worker.stdin.end();
    // A job that is still in a scheduler's queue does not read stdin, so it needs a signal.
    if (this.heartbeat && !this.heartbeat.hello) this.#worker.kill("SIGTERM");
    this.killAfterGrace();
  }

  /** Stops the worker and discards its events, which would depend on one that was never written. */
  abandon(): void {
    this.#listening = false;
    this.#inbox = [];
    this.#worker.stdout.resume();
    this.stop();
  }

  kill(): void {
    this.abandon();
    this.#worker.kill();
  }

  killAfterGrace(): void {
    this.#killer ??= setTimeout(() => this.#worker.kill(), EXIT_GRACE_MS).unref();
  }

  killUnlessCancelEnds(): void {
    if (!this.#mirror) return this.killAfterGrace();
    this.#sendingKiller ??= setTimeout(() => this.#reject("did not send its files in time"), SENDING_GRACE_MS).unref();
  }

  async #watch(): Promise<WorkerEnd> {
    await readMessages(this.#worker.stdout, WorkerMessage, (received) => this.#receive(received));
    this.#worker.stdin.end();
    this.killAfterGrace();
    const { clean, how } = await this.#worker.exited;
    while (this.#flushing) await this.#flushing;
    for (const timer of [this.#killer, this.#sendingKiller]) clearTimeout(timer);
    this.heartbeat?.close();
    this.#mirror?.close();
    this.#tools?.close();
    const wasExpected = this.#askedToStop || this.#owner.isFinished();
    return { clean, crash: wasExpected ? undefined : (this.#violation ?? how) };
  }

  #receive(received: Received<WorkerMessage>): void {
    if (!this.#listening) return;
    if (received.kind === "skipped") {
      const source =
        this.heartbeat && !this.heartbeat.hello
          ? " The line came before the worker started, so it is probably a harmless login banner. Send it to stderr to avoid this warning."
          : "";
      const message = `The supervisor skipped ${received.reason}${source}`;
      if (++this.#skipped <= MAX_SKIP_NOTICES) this.#post({ draft: notice("warn", "bad_worker_line", message) });
      return;
    }
    if (received.kind === "fatal") return this.#reject(`sent ${received.reason}`);
    const { message } = received;
    this.heartbeat?.onMessage(message);
    const owner = this.#owner;
    if (message.type === "worker.hello") return owner.onHello?.();
    if (message.type === "heartbeat") return;
    if (message.type === "remote.request" || message.type === "transfer.piece" || message.type === "transfer.ack") {
      this.#sendingKiller?.refresh();
      return this.#mirror?.receive(message);
    }
    if (message.type === "tools.open" || message.type === "tools.text") return this.#tools?.receive(message);
    if (message.type === "image.request") return void this.#sendImage(message.id);
    if (message.type === "stage.log" || message.type === "artifact" || message.type === "image") {
      const draft = owner.storeFile?.(message);
      return draft && this.#post({ draft });
    }
    if (message.event.run_id !== owner.runId) return this.#reject("sent an event of another run");
    if (message.type === "event") this.#post({ draft: message.event, id: message.event.id });
    else if (!this.#flushing) owner.onLive(message.event);
    else if (this.#inbox.length < MAX_INBOX) this.#post({ live: message.event });
  }

  async #sendImage(id: string): Promise<void> {
    this.send({ type: "image", id, base64: (await this.#owner.readImage?.(id))?.toString("base64") });
  }

  #reject(reason: string): void {
    this.#listening = false;
    this.#violation = reason;
    // A launcher gets SIGTERM, so that it has time to cancel its job.
    this.#worker.kill(this.heartbeat && "SIGTERM");
    this.killAfterGrace();
  }

  #post(item: InboxItem): void {
    if (this.#inbox.push(item) >= MAX_INBOX) this.#worker.stdout.pause();
    // The turn starts after this chunk of stdout is read, so all of its events share one sync.
    this.#flushing ??= Promise.resolve().then(() => this.#flush());
  }

  async #flush(): Promise<void> {
    while (this.#inbox.length > 0) {
      await this.#owner
        .inTurn((record) => this.#journalInbox(record))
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

  async #journalInbox(record: Recorder): Promise<void> {
    const items = this.#inbox.splice(0);
    this.#worker.stdout.resume();
    const batch: { draft: EventDraft; id?: string }[] = [];
    const write = async (): Promise<void> => {
      // An acknowledgement lets the worker act, so only journaled events are acknowledged.
      if (batch.length === 0 || this.#owner.isFinished()) return;
      const id = batch.findLast((sent) => sent.id !== undefined)?.id;
      await record(batch.splice(0).map(({ draft }) => draft));
      if (id !== undefined) this.send({ type: "journal.ack", id });
    };
    for (const item of items) {
      if ("draft" in item) batch.push(item);
      else {
        await write();
        if (!this.#owner.isFinished()) this.#owner.onLive(item.live);
      }
    }
    await write();
  }
}

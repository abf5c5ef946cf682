import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type {
  AskSession,
  AskTurnConfig,
  Environment,
  EventDraft,
  LiveEvent,
  SessionDraft,
  SessionEvent,
  SessionState,
  TurnRequest,
  TurnSteerRequest,
} from "@fabro/protocol";
import { applyToSession, FabroError, messageOf, Redactor, sessionDraftOf } from "@fabro/protocol";
import { ulid } from "ulid";
import { redactorFor } from "../runs/redact-spec.ts";
import { type AppendTo, EventLog, WRITE_RETRY_MS } from "../storage/event-log.ts";
import { readImage, saveToolImage } from "../storage/images.ts";
import type { Journal } from "../storage/journal.ts";
import { writeEnvironment } from "../storage/run-files.ts";
import type { SpawnWorker } from "../workers/spawn-worker.ts";
import { WorkerDriver } from "../workers/worker-driver.ts";
import { MAX_CRASHES, type WorkerOwner } from "../workers/worker-link.ts";
import type { AskTarget } from "./ask-target.ts";

/** Every text delta of a session is journaled, so deltas are batched for this long. */
const DELTA_BATCH_MS = 40;
const SYSTEM = { kind: "system", system_kind: "engine" } as const;

type Append = AppendTo<SessionDraft, SessionEvent>;

/** What a turn may reach and spend. */
type Bounds = Pick<AskTurnConfig, "home" | "socket" | "token" | "caps">;

export function sessionFiles(directory: string): Record<"journal" | "env" | "workerLog" | "images", string> {
  return {
    journal: join(directory, "events.jsonl"),
    env: join(directory, "env.json"),
    images: join(directory, "images"),
    workerLog: join(directory, "worker.log"),
  };
}

export interface SessionPorts {
  spawnWorker: SpawnWorker;
  /** `env` is the environment that the turn's request carried, if any. */
  targetFor(session: AskSession, env: Environment | undefined): AskTarget;
  bounds(): Promise<Bounds>;
  log(message: string): void;
}

function turnFailed(turn_id: string, error: string, code: string): SessionDraft {
  const retryable = code === "provider_unavailable" || code === "worker_crashed";
  return { event: "run.session.turn.failed", properties: { turn_id, error, code, retryable } };
}

/** One Ask Fabro conversation. It has a worker only during a turn, and only the supervisor ends a turn. */
export class Session extends EventLog<SessionDraft, SessionEvent> {
  readonly state: SessionState;
  readonly #files: ReturnType<typeof sessionFiles>;
  readonly #ports: SessionPorts;
  readonly #driver: WorkerDriver<SessionDraft, SessionEvent>;
  #redactor = new Redactor({});
  #crashes = 0;
  /** What the worker has streamed, and the journal does not have yet. */
  #deltas: SessionDraft[] = [];

  constructor(files: ReturnType<typeof sessionFiles>, journal: Journal, state: SessionState, ports: SessionPorts) {
    super(journal);
    this.#files = files;
    this.state = state;
    this.#ports = ports;
    this.#driver = new WorkerDriver(this, {
      reconcile: (append) => this.#reconcile(append),
      afterExit: (append, { crash }) => this.#afterExit(append, crash),
      log: (message) => ports.log(`Session ${state.session.id}: ${message}`),
    });
    this.on("closing", (waitFor) => waitFor(this.#driver.suspend()));
    this.#driver.schedule();
  }

  get lastSeq(): number {
    return this.state.session.last_seq;
  }

  protected stamp(draft: SessionDraft, seq: number): SessionEvent {
    const { id: session_id, run_id } = this.state.session;
    return { seq, session_id, run_id, ts: new Date().toISOString(), ...draft };
  }

  protected apply(event: SessionEvent): void {
    applyToSession(this.state, event);
  }

  /** Resolves with the turn's id. If another turn is active, calls `onBusy` with that turn's id and rejects. */
  startTurn({ input, turn_id: given, env }: TurnRequest, onBusy: (turnId: string) => void): Promise<string> {
    const turn_id = given ?? ulid();
    return this.exclusively(async (append) => {
      const { session, turns } = this.state;
      if (turns.has(turn_id)) return turn_id;
      if (session.active_turn) {
        onBusy(session.active_turn.id);
        throw new FabroError("session_active_turn", "Ask Fabro is still replying. Steer that turn, or interrupt it.");
      }
      const target = this.#ports.targetFor(session, env);
      if ("reason" in target) throw new FabroError("ask_unavailable", target.message);
      const text = redactorFor({ source_directory: target.directory }, target.env).text(input);
      // Saved with the session, because the run's copy is deleted when the run ends, possibly in mid-turn.
      await writeEnvironment(this.#files.env, target.env);
      await append([
        { event: "run.session.turn.started", properties: { turn_id, input: text } },
        { event: "run.session.user_message", properties: { turn_id, text } },
      ]);
      this.#crashes = 0;
      return turn_id;
    });
  }

  steer(turn_id: string, { text: given, id }: TurnSteerRequest): Promise<void> {
    const steer_id = id ?? ulid();
    return this.exclusively(async (append) => {
      if (this.state.steerIds.has(steer_id)) return;
      this.#checkActive(turn_id);
      const text = this.#redactor.text(given);
      await append([{ event: "run.session.steer", properties: { turn_id, steer_id, text } }]);
      this.#driver.link?.send({ type: "run.steer", steer_id, text, kind: "append", actor: SYSTEM });
    });
  }

  interrupt(turn_id: string): Promise<SessionEvent | undefined> {
    return this.exclusively((append) => {
      this.#checkActive(turn_id);
      return this.#endTurn(append, turn_id, { event: "run.session.turn.interrupted", properties: { turn_id } });
    });
  }

  #checkActive(turnId: string): void {
    if (this.state.session.active_turn?.id !== turnId)
      throw new FabroError("turn_not_active", "That turn is not running.");
  }

  /** Gives a running turn a worker, if it has none. The turn goes on from what the journal holds. */
  async #reconcile(append: Append): Promise<unknown> {
    const turn_id = this.state.session.active_turn?.id;
    if (turn_id === undefined || this.#driver.link) return;
    if (this.writeFault) this.checkRoom();
    if (this.writeFault) return this.#driver.wakeIn(WRITE_RETRY_MS);
    if (this.state.isMidReply) await append([{ event: "run.session.assistant_discarded", properties: { turn_id } }]);
    try {
      const kept = existsSync(this.#files.env) ? JSON.parse(readFileSync(this.#files.env, "utf8")) : undefined;
      const target = this.#ports.targetFor(this.state.session, kept);
      if (!("reason" in target)) return this.#launch(turn_id, target, await this.#ports.bounds());
      return await this.#endTurn(append, turn_id, turnFailed(turn_id, target.message, target.reason));
    } catch (error) {
      this.#driver.schedule();
      return this.#afterExit(append, `could not be launched (${messageOf(error)})`);
    }
  }

  #launch(turnId: string, { env, choice, directory }: Exclude<AskTarget, { reason: unknown }>, bounds: Bounds): void {
    const owner: WorkerOwner = {
      runId: this.state.session.run_id,
      isFinished: () => this.state.session.active_turn?.id !== turnId,
      inTurn: (work) => this.exclusively((append) => work((drafts) => this.#record(append, turnId, drafts))),
      onLive: (event) => this.#batchDelta(turnId, event),
      readImage: (id) => readImage(this.#files, id),
      storeFile: (message) => {
        try {
          if (message.type === "image") saveToolImage(this.#files, message.id, message.base64);
        } catch (error) {
          this.#ports.log(`An image of a session was not stored: ${messageOf(error)}`);
        }
        return undefined;
      },
    };
    this.#redactor = redactorFor({ source_directory: directory }, env);
    const link = this.#driver.connect(owner, this.#ports.spawnWorker(this.#files.workerLog));
    link.begin({ env, ask: { ...choice, directory, ...bounds }, journal: this.journal });
  }

  #batchDelta(turn_id: string, event: LiveEvent): void {
    const last = this.#deltas.at(-1);
    if (event.event === "agent.output.replace")
      this.#deltas.push({ event: "run.session.assistant_discarded", properties: { turn_id } });
    else if (event.event !== "agent.text.delta") return;
    else if (last?.event === "run.session.assistant_delta") last.properties.delta += event.properties.delta;
    else this.#deltas.push({ event: "run.session.assistant_delta", properties: { turn_id, ...event.properties } });
    if (!last) setTimeout(() => this.#driver.inTurn((append) => append(this.#deltas.splice(0))), DELTA_BATCH_MS);
  }

  /** Journals the agent's events as the session's, up to one that ends the turn. */
  async #record(append: Append, turn_id: string, drafts: readonly EventDraft[]): Promise<void> {
    const end = drafts.find(({ event }) => /^agent\.(?:session\.ended|error|llm\.waiting)$/.test(event));
    const before = end ? drafts.slice(0, drafts.indexOf(end)) : drafts;
    await append([...this.#deltas.splice(0), ...before.map((draft) => sessionDraftOf(draft, turn_id))]);
    if (!end) return;
    // Someone is waiting for this answer, so an outage fails the turn where a run would wait.
    if (end.event === "agent.error" || end.event === "agent.llm.waiting") {
      const code = end.event === "agent.error" ? "agent_error" : "provider_unavailable";
      await this.#endTurn(append, turn_id, turnFailed(turn_id, end.properties.error, code));
    } else if (this.state.pendingSteers.size > 0) {
      // A steer was sent just as the worker finished, so a new worker must answer it.
      this.#stopWorker();
    } else {
      const properties = { turn_id, output: this.state.answers.join("\n\n") };
      await this.#endTurn(append, turn_id, { event: "run.session.turn.succeeded", properties });
    }
  }

  async #afterExit(append: Append, crash: string | undefined): Promise<void> {
    const turnId = this.state.session.active_turn?.id;
    this.#deltas = [];
    if (crash === undefined || turnId === undefined || ++this.#crashes < MAX_CRASHES) return;
    const error = `The worker ${crash}, ${MAX_CRASHES} times. See ${this.#files.workerLog}`;
    await this.#endTurn(append, turnId, turnFailed(turnId, error, "worker_crashed"));
  }

  /** Kills without a grace period: an Ask Fabro worker only reads, so it has nothing to finish. */
  #stopWorker(): void {
    this.#deltas = [];
    this.#driver.link?.kill();
  }

  /** Undelivered steers become user messages, so that the next turn sees them. */
  async #endTurn(append: Append, turn_id: string, ending: SessionDraft): Promise<SessionEvent | undefined> {
    const { pendingSteers, isMidReply } = this.state;
    const drafts = [...pendingSteers].map(
      ([steer_id, text]): SessionDraft => ({
        event: "run.session.user_message",
        properties: { turn_id, steer_id, text },
      }),
    );
    if (isMidReply) drafts.unshift({ event: "run.session.assistant_discarded", properties: { turn_id } });
    const events = await append([...drafts, ending]);
    rmSync(this.#files.env, { force: true });
    this.#stopWorker();
    return events.at(-1);
  }
}

import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { AskBrief } from "@fabro/protocol/envelopes";
import { FabroError, messageOf } from "@fabro/protocol/errors";
import { type Environment, Redactor } from "@fabro/protocol/secrets";
import { applyToSession, type SessionState } from "@fabro/protocol/session-state";
import type { AskSession, SessionDraft, SessionEvent, TurnRequest, TurnSteerRequest } from "@fabro/protocol/sessions";
import { EventEmitter } from "eventemitter3";
import PQueue from "p-queue";
import { ulid } from "ulid";
import { redactorFor } from "../redact-spec.ts";
import { writeDurably } from "../storage/durable.ts";
import { type Journal, toLine } from "../storage/journal.ts";
import type { Launcher } from "../workers/launcher.ts";
import type { Setting } from "./setting.ts";
import { type TurnEnd, TurnWorker } from "./turn-worker.ts";

const MOST_CRASHES = 3;
const WRITE_RETRY_MS = 1000;

export function sessionFiles(directory: string): Record<"journal" | "env" | "workerLog", string> {
  return {
    journal: join(directory, "events.jsonl"),
    env: join(directory, "env.json"),
    workerLog: join(directory, "worker.log"),
  };
}

export interface SessionPorts {
  launcher: Launcher;
  /** `env` came with the turn. */
  settingFor(session: AskSession, env: Environment | undefined): Setting;
  access(): Pick<AskBrief, "home" | "socket" | "token">;
}

/** One conversation about a run. It has a worker while a turn is running, and only the supervisor ends a turn. */
export class Session extends EventEmitter<{ changed: [] }> {
  readonly journal: Journal;
  readonly state: SessionState;
  isClosed = false;
  readonly #files: ReturnType<typeof sessionFiles>;
  readonly #ports: SessionPorts;
  readonly #steps = new PQueue({ concurrency: 1 });
  #worker: TurnWorker | undefined;
  #redactor = new Redactor({});
  #crashes = 0;

  constructor(files: ReturnType<typeof sessionFiles>, journal: Journal, state: SessionState, ports: SessionPorts) {
    super();
    this.#files = files;
    this.journal = journal;
    this.state = state;
    this.#ports = ports;
    this.#inBackground(() => this.#carryOn());
  }

  /** Resolves with the turn's id. `onBusy` is given the id of a turn that is in the way. */
  startTurn({ input, turn_id: given, env }: TurnRequest, onBusy: (turnId: string) => void): Promise<string> {
    const turn_id = given ?? ulid();
    return this.#steps.add(async () => {
      const { session, turnStarts } = this.state;
      if (turnStarts.has(turn_id)) return turn_id;
      if (session.active_turn) {
        onBusy(session.active_turn.id);
        throw new FabroError("session_active_turn", "It is still replying. Steer that turn, or interrupt it.");
      }
      const setting = this.#ports.settingFor(session, env);
      if ("reason" in setting) throw new FabroError("ask_unavailable", setting.message);
      const text = redactorFor({ source_directory: setting.directory }, setting.env).text(input);
      // The run's own environment goes when the run ends, which may be before the turn does.
      await this.#durably(writeDurably(this.#files.env, JSON.stringify(setting.env)));
      await this.#append([
        { event: "run.session.turn.started", properties: { turn_id, input: text } },
        { event: "run.session.user_message", properties: { turn_id, text } },
      ]);
      this.#crashes = 0;
      this.#inBackground(() => this.#carryOn());
      return turn_id;
    });
  }

  steer(turn_id: string, { text: given, id }: TurnSteerRequest): Promise<void> {
    const steer_id = id ?? ulid();
    return this.#steps.add(async () => {
      if (this.state.steerIds.has(steer_id)) return;
      this.#checkActive(turn_id);
      const text = this.#redactor.text(given);
      await this.#append([{ event: "run.session.steer", properties: { turn_id, steer_id, text } }]);
      this.#worker?.steer(steer_id, text);
    });
  }

  interrupt(turn_id: string): Promise<SessionEvent | undefined> {
    return this.#steps.add(() => {
      this.#checkActive(turn_id);
      return this.#end(turn_id, { event: "run.session.turn.interrupted", properties: { turn_id } });
    });
  }

  /** Leaves a running turn as a crash would. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.emit("changed");
    await this.#steps.add(() => this.#stopWorker());
  }

  #checkActive(turnId: string): void {
    if (this.state.session.active_turn?.id !== turnId)
      throw new FabroError("turn_not_active", "That turn is not running.");
  }

  /** If the journal refuses a write, the turn starts again from what it does hold. */
  #inBackground(step: () => Promise<unknown>): void {
    void this.#steps.add(() =>
      step().catch(async () => {
        await this.#stopWorker();
        if (!this.isClosed) setTimeout(() => this.#inBackground(() => this.#carryOn()), WRITE_RETRY_MS).unref();
      }),
    );
  }

  async #stopWorker(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.kill();
  }

  async #carryOn(): Promise<void> {
    const { session, isMidReply } = this.state;
    const turn_id = session.active_turn?.id;
    if (turn_id === undefined || this.#worker || this.isClosed) return;
    const kept = existsSync(this.#files.env) ? JSON.parse(readFileSync(this.#files.env, "utf8")) : undefined;
    const setting = this.#ports.settingFor(session, kept);
    if ("reason" in setting) return this.#fail(turn_id, setting.message, setting.reason);
    if (isMidReply) await this.#append([{ event: "run.session.assistant_discarded", properties: { turn_id } }]);

    const { env, choice, directory } = setting;
    const start = {
      env,
      ask: { ...choice, directory, ...this.#ports.access() },
      journal: this.journal,
    };
    const ifCurrent = (step: () => Promise<unknown>): void =>
      this.#inBackground(async () => this.#worker === worker && step());
    const worker: TurnWorker = new TurnWorker(this.#ports.launcher(this.#files.workerLog), start, turn_id, {
      onNews: () => ifCurrent(() => worker.handOver((drafts) => this.#append(drafts))),
      onEnd: (end) => ifCurrent(() => this.#afterWorker(turn_id, end)),
    });
    this.#worker = worker;
    this.#redactor = redactorFor({ source_directory: directory }, env);
  }

  async #afterWorker(turn_id: string, end: TurnEnd): Promise<unknown> {
    await this.#stopWorker();
    if (end.kind === "failed") return this.#fail(turn_id, end.error, end.code);
    if (end.kind === "crashed" && ++this.#crashes >= MOST_CRASHES)
      return this.#fail(
        turn_id,
        `Its worker ${end.how}, ${MOST_CRASHES} times. See ${this.#files.workerLog}`,
        "worker_crashed",
      );
    // A steer can cross the worker's last word in the pipe, and then it gets another worker.
    if (end.kind === "crashed" || this.state.owed.size > 0) return this.#carryOn();
    return this.#end(turn_id, {
      event: "run.session.turn.succeeded",
      properties: { turn_id, output: this.state.answers.join("\n\n") },
    });
  }

  async #fail(turn_id: string, error: string, code: string): Promise<void> {
    const retryable = code === "provider_unavailable" || code === "worker_crashed";
    await this.#end(turn_id, { event: "run.session.turn.failed", properties: { turn_id, error, code, retryable } });
  }

  /** What the turn is still owed joins the conversation, for the next turn to see. */
  async #end(turn_id: string, ending: SessionDraft): Promise<SessionEvent | undefined> {
    const { owed, isMidReply } = this.state;
    const drafts = [...owed].map(
      ([steer_id, text]): SessionDraft => ({
        event: "run.session.user_message",
        properties: { turn_id, steer_id, text },
      }),
    );
    if (isMidReply) drafts.unshift({ event: "run.session.assistant_discarded", properties: { turn_id } });
    const events = await this.#append([...drafts, ending]);
    rmSync(this.#files.env, { force: true });
    await this.#stopWorker();
    return events.at(-1);
  }

  #durably(writing: Promise<void>): Promise<void> {
    return writing.catch((cause: unknown) => {
      throw new FabroError(
        "journal_unavailable",
        `Cannot write the session: ${messageOf(cause)}. Nothing was accepted.`,
        { cause },
      );
    });
  }

  async #append(drafts: readonly SessionDraft[]): Promise<SessionEvent[]> {
    const { id: session_id, run_id, last_seq } = this.state.session;
    const ts = new Date().toISOString();
    const events = drafts.map((draft, index) => ({ seq: last_seq + 1 + index, session_id, run_id, ts, ...draft }));
    await this.#durably(this.journal.append(events.map((event) => `${toLine(event)}\n`).join("")));
    for (const event of events) applyToSession(this.state, event);
    this.emit("changed");
    return events;
  }
}

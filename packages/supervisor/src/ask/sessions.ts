import { existsSync, readdirSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { AskAvailability, CreateSessionRequest, Environment, RunSummary, SessionState } from "@fabro/protocol";
import { applyToSession, FabroError, initialSessionState, messageOf, ULID_PATTERN } from "@fabro/protocol";
import { parseSessionLine, SESSION_FORMAT } from "@fabro/protocol/events";
import { type Home, syncDirectory, writeDurably } from "@fabro/system";
import PQueue from "p-queue";
import { ulid } from "ulid";
import type { Credentials } from "../access/credentials.ts";
import type { Web } from "../access/web.ts";
import { checkoutOf } from "../requests/held-environment.ts";
import type { RunStore } from "../runs/run-store.ts";
import { Journal, toLine } from "../storage/journal.ts";
import { runFiles, storedEnvironment } from "../storage/run-files.ts";
import type { SpawnWorker } from "../workers/spawn-worker.ts";
import { askTargetOf } from "./ask-target.ts";
import { Session, sessionFiles } from "./session.ts";

export interface SessionsOptions {
  home: Home;
  store: RunStore;
  spawnWorker: SpawnWorker;
  credentials: Credentials;
  web: Web;
  log(message: string): void;
}

/** The Ask Fabro sessions. Each is stored in its run's directory, and has an id of the form RUN_ID-ULID. */
export class Sessions {
  readonly #options: SessionsOptions;
  readonly #opened = new Map<string, Promise<Session>>();
  readonly #creations = new PQueue({ concurrency: 1 });

  constructor(options: SessionsOptions) {
    this.#options = options;
    options.store.on("deleted", (runId) => void this.close(runId));
  }

  availability(run: RunSummary): AskAvailability {
    const target = askTargetOf(run, this.#environmentsOf(run.run_id), {});
    return "reason" in target
      ? { available: false, default_model: null, unavailable_reason: target.reason }
      : { available: true, default_model: target.choice.model, unavailable_reason: null };
  }

  /** Idempotent: a known id returns the existing session, so a client can safely retry. */
  async create({ run_id }: RunSummary, { id, ...request }: CreateSessionRequest): Promise<Session> {
    const sessionId = `${run_id}-${id ?? ulid()}`;
    await this.#creations.add(() => this.#write(run_id, sessionId, request));
    return this.get(sessionId);
  }

  async #write(run_id: string, session_id: string, request: CreateSessionRequest): Promise<void> {
    const directory = this.#directoryOf(session_id);
    if (existsSync(directory)) return;
    const properties = { format_version: SESSION_FORMAT, ...request };
    const created = {
      seq: 1,
      session_id,
      run_id,
      ts: new Date().toISOString(),
      event: "run.session.created",
      properties,
    };
    try {
      // The directory is renamed into place last, so that a crash leaves no partial session.
      await mkdir(`${directory}.new`, { recursive: true, mode: 0o700 });
      await writeDurably(sessionFiles(`${directory}.new`).journal, `${toLine(created)}\n`);
      await rename(`${directory}.new`, directory);
      await Promise.all([directory, dirname(directory), dirname(dirname(directory))].map(syncDirectory));
    } catch (cause) {
      throw new FabroError("journal_unavailable", `Cannot create ${directory}: ${messageOf(cause)}.`, { cause });
    }
  }

  /** A turn that the last supervisor left running goes on when its session is opened. */
  async get(sessionId: string): Promise<Session> {
    const id = sessionId.toUpperCase();
    const parts = id.split("-");
    if (parts.length !== 2 || !parts.every((part) => ULID_PATTERN.test(part)) || !existsSync(this.#directoryOf(id)))
      throw new FabroError("session_not_found", `There is no session ${sessionId.slice(0, 80)}.`);
    const opening = this.#opened.get(id) ?? this.#read(id);
    this.#opened.set(id, opening);
    return opening;
  }

  /** The run's sessions. A damaged one is left out, so that the others can still be listed. */
  async of(runId: string): Promise<Session[]> {
    const { sessions } = runFiles(this.#options.home.runs, runId);
    const names = existsSync(sessions) ? readdirSync(sessions) : [];
    const opened = await Promise.allSettled(names.map((name) => this.get(`${runId}-${name}`)));
    return opened.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
  }

  /** Stops the workers of one run's sessions, or of all. */
  async close(runId = ""): Promise<void> {
    const closing = [...this.#opened].filter(([id]) => id.startsWith(runId));
    for (const [id] of closing) this.#opened.delete(id);
    await Promise.allSettled(closing.map(async ([, opening]) => (await opening).close()));
  }

  #directoryOf(sessionId: string): string {
    const [runId = "", own = ""] = sessionId.split("-");
    return join(runFiles(this.#options.home.runs, runId).sessions, own);
  }

  #environmentsOf(runId: string): Environment[] {
    const { store, web } = this.#options;
    const envs = [storedEnvironment(store.filesOf(runId)), web.environmentFor(checkoutOf(store.summary(runId)))];
    return envs.filter((env) => env !== undefined);
  }

  async #read(id: string): Promise<Session> {
    const { home, store, spawnWorker, credentials, log } = this.#options;
    const files = sessionFiles(this.#directoryOf(id));
    const [runId = ""] = id.split("-");
    let state: SessionState | undefined;
    const journal = await Journal.open(files.journal, (line, seq) => {
      const event = parseSessionLine(line, seq);
      if (state) applyToSession(state, event);
      else state = initialSessionState(event);
    }).catch((cause: unknown) => {
      this.#opened.delete(id);
      throw new FabroError("journal_damaged", `The journal ${files.journal} cannot be used: ${messageOf(cause)}.`, {
        cause,
      });
    });
    return new Session(files, journal, state as SessionState, {
      spawnWorker,
      targetFor: (session, env) =>
        askTargetOf(store.summary(runId), [...(env ? [env] : []), ...this.#environmentsOf(runId)], session),
      bounds: async () => ({
        home: home.root,
        socket: home.socket,
        token: credentials.runToken(runId),
        caps: (await store.get(runId)).state.billing.caps,
      }),
      log,
    });
  }
}

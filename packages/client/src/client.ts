import type {
  ActingFor,
  AnswerRequest,
  AskSession,
  BillingReport,
  Caps,
  CreateRunRequest,
  CreateSessionRequest,
  FilePage,
  FleetUpdate,
  ForkResult,
  Health,
  JournalEvent,
  OpenQuestion,
  Page,
  Remembered,
  RunDetail,
  RunSummary,
  SessionEvent,
  SteeringStatus,
  SteerReceipt,
  SteerRequest,
  StepSummary,
  TurnRequest,
  TurnSteerRequest,
  UndoReceipt,
  UndoRequest,
  WatchedEvent,
} from "@fabro/protocol";
import { addressOf, codeOf, endsTurn, isFinished } from "@fabro/protocol";
import { ulid } from "ulid";
import { Connection } from "./connection.ts";
import type { HttpRequest } from "./transport.ts";

type StreamRequest = Omit<HttpRequest, "headers">;

const withId = (request: { id?: string | null }): { body: object } => ({
  body: { ...request, id: request.id ?? ulid() },
});

/** The supervisor's API. Requests are retried on a broken connection, so runs, steers and answers carry ids. */
export class Client extends Connection {
  /** The same connection, for requests that are made for an agent or a Slack user. */
  actingFor(actor: ActingFor): Client {
    return new Client(this.optionsFor(actor));
  }

  health(): Promise<Health> {
    return this.request("getHealth");
  }

  createRun(request: CreateRunRequest): Promise<RunSummary> {
    return this.request("createRun", [], { body: { ...request, run_id: request.run_id ?? ulid() } });
  }

  /** Newest first. All runs, even archived ones; with `endedSince`, the unfinished and those that ended since. */
  async runs(endedSince?: Date): Promise<RunSummary[]> {
    const runs: RunSummary[] = [];
    for (;;) {
      const query = {
        "page[limit]": 100_000,
        "page[offset]": runs.length,
        include_archived: endedSince === undefined,
        ended_since: endedSince?.toISOString(),
      };
      const { data, meta } = await this.request("listRuns", [], { query });
      for (const run of data) runs.push(run);
      if (!meta.has_more) return runs;
    }
  }

  resolve(selection: {
    selector: string;
    directory?: string;
    repository?: string;
    changing?: boolean;
    only_here?: boolean;
    any_attempt?: boolean;
  }): Promise<RunSummary> {
    return this.request("resolveRun", [], { query: selection });
  }

  billing(runId: string): Promise<BillingReport> {
    return this.request("getBilling", [runId]);
  }

  files(runId: string, offset = 0): Promise<FilePage> {
    return this.request("listFiles", [runId], { query: { "page[offset]": offset } });
  }

  /** The new run is not started. `target` is NODE, NODE@VISIT, @ORDINAL or step:N; by default, the last checkpoint. */
  fork(runId: string, target?: string): Promise<ForkResult> {
    return this.request("forkRun", [runId], { body: { target, new_run_id: ulid() } });
  }

  summary(runId: string): Promise<RunDetail> {
    return this.request("getRun", [runId]);
  }

  control(runId: string, action: "cancel" | "pause" | "unpause", caps?: Caps): Promise<RunSummary> {
    return this.request(`${action}Run`, [runId], { body: caps });
  }

  steer(runId: string, request: SteerRequest): Promise<SteerReceipt> {
    return this.request("steer", [runId], withId(request));
  }

  receipt(runId: string, steerId: string): Promise<SteerReceipt> {
    return this.request("getSteer", [runId, steerId]);
  }

  async receipts(runId: string): Promise<SteerReceipt[]> {
    return (await this.request("listSteers", [runId])).data;
  }

  withdraw(runId: string, steerId: string): Promise<void> {
    return this.request("withdrawSteer", [runId, steerId]);
  }

  /** Saves a steer as a rule: in the run's repository, or with "user" in fabro's home. */
  remember(runId: string, steerId: string, scope?: "project" | "user"): Promise<Remembered> {
    return this.request("rememberSteer", [runId, steerId], { body: { scope } });
  }

  steeringStatus(runId: string): Promise<SteeringStatus> {
    return this.request("getSteering", [runId]);
  }

  interrupt(runId: string, stage?: string): Promise<void> {
    return this.request("interrupt", [runId], { body: { stage } });
  }

  async steps(runId: string): Promise<StepSummary[]> {
    return (await this.request("listSteps", [runId])).data;
  }

  /** Resolves once the files are restored. With `new_run_id`, the work goes on in that run. */
  async undo(runId: string, request: UndoRequest = {}): Promise<UndoReceipt> {
    const repeatable = withId(request);
    for (;;) {
      const receipt = await this.request("undo", [runId], repeatable);
      if (receipt.status !== "accepted") return receipt;
    }
  }

  async questions(runId: string): Promise<OpenQuestion[]> {
    return (await this.request("listQuestions", [runId], { query: { "page[limit]": 100 } })).data;
  }

  answer(runId: string, questionId: string, request: AnswerRequest): Promise<void> {
    const body = { ...request, answer_id: request.answer_id ?? ulid() };
    return this.request("answer", [runId, questionId], { body });
  }

  /** The events that are in the journal now. */
  async *events(runId: string, sinceSeq = 1): AsyncGenerator<JournalEvent> {
    for (let next = sinceSeq, more = true; more; ) {
      const query = { since_seq: next, limit: 1000 };
      const { data, meta } = (await this.request("listEvents", [runId], { query })) as Page<JournalEvent>;
      yield* data;
      next = (data.at(-1)?.seq ?? 0) + 1;
      more = meta.has_more;
    }
  }

  /** Every event from `sinceSeq` to the run's end, with no gap and no repeat across reconnections. */
  async *follow(
    runId: string,
    options: { sinceSeq?: number; live?: boolean; activity?: boolean; signal?: AbortSignal } = {},
  ): AsyncGenerator<WatchedEvent> {
    const { live, activity, signal } = options;
    let next = options.sinceSeq ?? 1;
    const request = (): StreamRequest => ({
      ...addressOf("followRun", [runId], { since_seq: next, live, activity }),
      signal,
    });
    const isOver = async (): Promise<boolean> => {
      const { status, last_seq } = await this.summary(runId);
      return isFinished(status) && last_seq < next;
    };
    for await (const event of this.stream<WatchedEvent>(request, isOver)) {
      if (event.seq !== undefined) next = event.seq + 1;
      yield event;
    }
  }

  /** Yields the unfinished runs and those that ended since `endedSince`, by id, on each change until aborted. */
  async *fleet(
    options: { endedSince?: Date; includeArchived?: boolean; signal?: AbortSignal } = {},
  ): AsyncGenerator<ReadonlyMap<string, RunSummary>> {
    const { endedSince, includeArchived: include_archived, signal } = options;
    const address = addressOf("followFleet", [], { ended_since: endedSince?.toISOString(), include_archived });
    const known = new Map<string, RunSummary>();
    for await (const { whole, runs, removed } of this.stream<FleetUpdate>(() => ({ ...address, signal }))) {
      if (whole) known.clear();
      for (const run of runs) known.set(run.run_id, run);
      for (const id of removed) known.delete(id);
      yield known;
    }
  }

  /** The run's most recently used Ask Fabro session that has at least one turn. */
  async lastSession(runId: string): Promise<AskSession | undefined> {
    const { data } = await this.request("listSessions", [runId], { query: { "page[limit]": 100 } });
    return data.find(({ last_seq }) => last_seq > 1);
  }

  createSession(runId: string, request: CreateSessionRequest = {}): Promise<AskSession> {
    return this.request("createSession", [runId], withId(request));
  }

  /** Starts a turn and yields its events. The turn continues even if the caller stops reading. */
  async *ask(sessionId: string, request: TurnRequest, signal?: AbortSignal): AsyncGenerator<SessionEvent> {
    const body = JSON.stringify({ ...request, turn_id: request.turn_id ?? ulid() });
    let seen = 0;
    for await (const event of this.stream<SessionEvent>(() => ({ ...addressOf("ask", [sessionId]), body, signal }))) {
      if (event.seq > seen) yield event;
      if (endsTurn(event)) return;
      seen = Math.max(seen, event.seq);
    }
  }

  /**
   * Steers the turn that is running, or else starts one. Resolves once `input` is on disk.
   * `events` yields the session's later events, and does not stop when the turn ends.
   */
  async tell(
    sessionId: string,
    request: TurnRequest,
  ): Promise<{ turnId: string; events: AsyncGenerator<SessionEvent> }> {
    for (;;) {
      const { active_turn, last_seq } = await this.request("getSession", [sessionId]);
      const turnId = active_turn?.id ?? ulid();
      try {
        if (active_turn) await this.steerTurn(sessionId, turnId, { text: request.input });
        else for await (const _started of this.ask(sessionId, { ...request, turn_id: turnId })) break;
        return { turnId, events: this.followSession(sessionId, last_seq + 1) };
      } catch (error) {
        // These two codes mean that a turn began or ended since `getSession`, so try again.
        if (codeOf(error) !== "turn_not_active" && codeOf(error) !== "session_active_turn") throw error;
      }
    }
  }

  /** Yields the session's events until `signal` aborts. */
  async *followSession(sessionId: string, sinceSeq = 1, signal?: AbortSignal): AsyncGenerator<SessionEvent> {
    let next = sinceSeq;
    const request = (): StreamRequest => ({ ...addressOf("followSession", [sessionId], { since_seq: next }), signal });
    for await (const event of this.stream<SessionEvent>(request)) {
      next = event.seq + 1;
      yield event;
    }
  }

  steerTurn(sessionId: string, turnId: string, request: TurnSteerRequest): Promise<AskSession> {
    return this.request("steerTurn", [sessionId, turnId], withId(request));
  }

  interruptTurn(sessionId: string, turnId: string): Promise<SessionEvent> {
    return this.request("interruptTurn", [sessionId, turnId]) as Promise<SessionEvent>;
  }
}

import type {
  AnswerRequest,
  CreateRunRequest,
  FleetUpdate,
  ForkResult,
  Health,
  OpenQuestion,
  Page,
  RunSummary,
  SteeringOutlook,
  SteerReceipt,
  SteerRequest,
} from "@fabro/protocol/api";
import type { Caps } from "@fabro/protocol/billing";
import { codeOf } from "@fabro/protocol/errors";
import type { JournalEvent, WatchedEvent } from "@fabro/protocol/events";
import type { BillingReport, FilePage, RunDetail } from "@fabro/protocol/reports";
import { endsTurn } from "@fabro/protocol/session-state";
import type {
  AskSession,
  CreateSessionRequest,
  SessionEvent,
  TurnRequest,
  TurnSteerRequest,
} from "@fabro/protocol/sessions";
import { isFinished } from "@fabro/protocol/status";
import { ulid } from "ulid";
import { Connection, withQuery } from "./connection.ts";

export function runPath(runId: string, ...rest: string[]): string {
  return ["/api/v1/runs", ...[runId, ...rest].map(encodeURIComponent)].join("/");
}

function sessionPath(sessionId: string, ...rest: string[]): string {
  return ["/api/v1/sessions", ...[sessionId, ...rest].map(encodeURIComponent)].join("/");
}

/** The supervisor's API. A request whose connection breaks is repeated, so runs, steers and answers are sent with ids. */
export class Client extends Connection {
  health(): Promise<Health> {
    return this.call("GET", "/health");
  }

  createRun(request: CreateRunRequest): Promise<RunSummary> {
    return this.call("POST", "/api/v1/runs", { ...request, run_id: request.run_id ?? ulid() });
  }

  /** Newest first: all runs, archived ones too, or the unfinished ones and those that ended at or after `endedSince`. */
  async runs(endedSince?: Date): Promise<RunSummary[]> {
    const runs: RunSummary[] = [];
    for (;;) {
      const query = {
        "page[limit]": 100_000,
        "page[offset]": runs.length,
        include_archived: endedSince === undefined,
        ended_since: endedSince?.toISOString(),
      };
      const { data, meta } = await this.call<Page<RunSummary>>("GET", withQuery("/api/v1/runs", query));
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
  }): Promise<RunSummary> {
    return this.call("GET", withQuery("/api/v1/runs/resolve", selection));
  }

  billing(runId: string): Promise<BillingReport> {
    return this.call("GET", runPath(runId, "billing"));
  }

  files(runId: string, offset = 0): Promise<FilePage> {
    return this.call("GET", withQuery(runPath(runId, "files"), { "page[offset]": offset }));
  }

  /** The new run is not started. `target` is NODE, NODE@VISIT or @ORDINAL; by default, the last checkpoint. */
  fork(runId: string, target?: string): Promise<ForkResult> {
    return this.call("POST", runPath(runId, "fork"), { target, new_run_id: ulid() });
  }

  summary(runId: string): Promise<RunDetail> {
    return this.call("GET", runPath(runId));
  }

  control(runId: string, action: "cancel" | "pause" | "unpause", caps?: Caps): Promise<RunSummary> {
    return this.call("POST", runPath(runId, action), caps);
  }

  steer(runId: string, request: SteerRequest): Promise<SteerReceipt> {
    return this.call("POST", runPath(runId, "steer"), { ...request, id: request.id ?? ulid() });
  }

  receipt(runId: string, steerId: string): Promise<SteerReceipt> {
    return this.call("GET", runPath(runId, "steers", steerId));
  }

  async receipts(runId: string): Promise<SteerReceipt[]> {
    return (await this.call<{ data: SteerReceipt[] }>("GET", runPath(runId, "steers"))).data;
  }

  withdraw(runId: string, steerId: string): Promise<void> {
    return this.call("DELETE", runPath(runId, "steers", steerId));
  }

  outlook(runId: string): Promise<SteeringOutlook> {
    return this.call("GET", runPath(runId, "steering"));
  }

  interrupt(runId: string, stage?: string): Promise<void> {
    return this.call("POST", runPath(runId, "interrupt"), { stage });
  }

  async questions(runId: string): Promise<OpenQuestion[]> {
    const path = withQuery(runPath(runId, "questions"), { "page[limit]": 100 });
    return (await this.call<Page<OpenQuestion>>("GET", path)).data;
  }

  answer(runId: string, questionId: string, request: AnswerRequest): Promise<void> {
    return this.call("POST", runPath(runId, "questions", questionId, "answer"), {
      ...request,
      answer_id: request.answer_id ?? ulid(),
    });
  }

  /** The events that are in the journal now. */
  async *events(runId: string, sinceSeq = 1): AsyncGenerator<JournalEvent> {
    for (let next = sinceSeq, more = true; more; ) {
      const path = withQuery(runPath(runId, "events"), { since_seq: next, limit: 1000 });
      const { data, meta } = await this.call<Page<JournalEvent>>("GET", path);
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
    const path = (): string => withQuery(runPath(runId, "attach"), { since_seq: next, live, activity });
    const isOver = async (): Promise<boolean> => {
      const { status, last_seq } = await this.summary(runId);
      return isFinished(status) && last_seq < next;
    };
    for await (const event of this.stream<WatchedEvent>(() => ({ method: "GET", path: path(), signal }), isOver)) {
      if (event.seq !== undefined) next = event.seq + 1;
      yield event;
    }
  }

  /** The unfinished runs and those that ended since `endedSince`, by id, each time they change. It never ends by itself. */
  async *fleet(
    options: { endedSince?: Date; signal?: AbortSignal } = {},
  ): AsyncGenerator<ReadonlyMap<string, RunSummary>> {
    const { endedSince, signal } = options;
    const path = withQuery("/api/v1/fleet", { ended_since: endedSince?.toISOString() });
    const known = new Map<string, RunSummary>();
    for await (const { whole, runs, removed } of this.stream<FleetUpdate>(() => ({ method: "GET", path, signal }))) {
      if (whole) known.clear();
      for (const run of runs) known.set(run.run_id, run);
      for (const id of removed) known.delete(id);
      yield known;
    }
  }

  /** The Ask Fabro conversation about a run that last had a turn. */
  async lastSession(runId: string): Promise<AskSession | undefined> {
    const { data } = await this.call<Page<AskSession>>(
      "GET",
      withQuery(runPath(runId, "sessions"), { "page[limit]": 100 }),
    );
    return data.find(({ last_seq }) => last_seq > 1);
  }

  createSession(runId: string, request: CreateSessionRequest = {}): Promise<AskSession> {
    return this.call("POST", runPath(runId, "sessions"), request);
  }

  /** Starts a turn and gives its events. The turn goes on if nobody reads them. */
  async *ask(sessionId: string, request: TurnRequest, signal?: AbortSignal): AsyncGenerator<SessionEvent> {
    const body = JSON.stringify({ ...request, turn_id: request.turn_id ?? ulid() });
    let seen = 0;
    for await (const event of this.stream<SessionEvent>(() => ({
      method: "POST",
      path: sessionPath(sessionId, "turns"),
      body,
      signal,
    }))) {
      if (event.seq > seen) yield event;
      if (endsTurn(event)) return;
      seen = Math.max(seen, event.seq);
    }
  }

  /**
   * Steers the turn that is running, or else starts one. Resolves once `input` is on disk.
   * `events` gives what follows, which goes on past the turn's end.
   */
  async tell(
    sessionId: string,
    request: TurnRequest,
  ): Promise<{ turnId: string; events: AsyncGenerator<SessionEvent> }> {
    for (;;) {
      const { active_turn, last_seq } = await this.call<AskSession>("GET", sessionPath(sessionId));
      const turnId = active_turn?.id ?? ulid();
      try {
        if (active_turn) await this.steerTurn(sessionId, turnId, { text: request.input });
        else for await (const _started of this.ask(sessionId, { ...request, turn_id: turnId })) break;
        return { turnId, events: this.followSession(sessionId, last_seq + 1) };
      } catch (error) {
        // A turn began or ended just now.
        if (codeOf(error) !== "turn_not_active" && codeOf(error) !== "session_active_turn") throw error;
      }
    }
  }

  /** It never ends by itself. */
  async *followSession(sessionId: string, sinceSeq = 1, signal?: AbortSignal): AsyncGenerator<SessionEvent> {
    let next = sinceSeq;
    const path = (): string => withQuery(sessionPath(sessionId, "attach"), { since_seq: next });
    for await (const event of this.stream<SessionEvent>(() => ({ method: "GET", path: path(), signal }))) {
      next = event.seq + 1;
      yield event;
    }
  }

  steerTurn(sessionId: string, turnId: string, request: TurnSteerRequest): Promise<AskSession> {
    return this.call("POST", sessionPath(sessionId, "turns", turnId, "steer"), {
      ...request,
      id: request.id ?? ulid(),
    });
  }

  interruptTurn(sessionId: string, turnId: string): Promise<SessionEvent> {
    return this.call("POST", sessionPath(sessionId, "turns", turnId, "interrupt"));
  }
}

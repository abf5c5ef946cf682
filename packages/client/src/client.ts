import type {
  AnswerRequest,
  CreateRunRequest,
  ErrorBody,
  FleetUpdate,
  Health,
  OpenQuestion,
  Page,
  RunSummary,
  SteeringOutlook,
  SteerReceipt,
  SteerRequest,
} from "@fabro/protocol/api";
import type { Caps } from "@fabro/protocol/billing";
import { FabroError, isApiErrorCode } from "@fabro/protocol/errors";
import type { JournalEvent, WatchedEvent } from "@fabro/protocol/events";
import { isFinished } from "@fabro/protocol/status";
import { dataOf } from "./sse.ts";
import { ConnectionLost, type HttpRequest, type HttpResponse, type Transport } from "./transport.ts";

/** A supervisor that dies each time it is started must not be started for ever. */
const MAX_RECONNECTS = 8;

export interface ClientOptions {
  transport: Transport;
  headers?: Record<string, string>;
  /** Brings a supervisor back, or throws. Without it a lost connection is the caller's to handle. */
  reconnect?(): Promise<void>;
}

type Query = Record<string, string | number | boolean | undefined>;

function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]): [string, string][] =>
    value === undefined ? [] : [[name, String(value)]],
  );
  return `${path}?${new URLSearchParams(given)}`;
}

export function runPath(runId: string, ...rest: string[]): string {
  return ["/api/v1/runs", ...[runId, ...rest].map(encodeURIComponent)].join("/");
}

async function textOf(response: HttpResponse): Promise<string> {
  let text = "";
  for await (const chunk of response.text) text += chunk;
  return text;
}

async function refusalIn(response: HttpResponse): Promise<FabroError> {
  const text = await textOf(response);
  const [error] = text.startsWith('{"errors"') ? (JSON.parse(text) as ErrorBody).errors : [];
  const code = error && isApiErrorCode(error.code) ? error.code : "internal_error";
  return new FabroError(code, error?.detail ?? `The supervisor answered HTTP ${response.status}.`);
}

/**
 * The supervisor's API. A refusal is a FabroError with the API's code.
 * A request whose connection breaks is repeated, which is why runs, steers and answers are sent with ids.
 */
export class Client {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  health(): Promise<Health> {
    return this.call("GET", "/health");
  }

  createRun(request: CreateRunRequest & { run_id: string }): Promise<RunSummary> {
    return this.call("POST", "/api/v1/runs", request);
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
  }): Promise<RunSummary> {
    return this.call("GET", withQuery("/api/v1/runs/resolve", selection));
  }

  summary(runId: string): Promise<RunSummary> {
    return this.call("GET", runPath(runId));
  }

  control(runId: string, action: "cancel" | "pause" | "unpause", caps?: Caps): Promise<RunSummary> {
    return this.call("POST", runPath(runId, action), caps);
  }

  steer(runId: string, request: SteerRequest & { id: string }): Promise<SteerReceipt> {
    return this.call("POST", runPath(runId, "steer"), request);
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

  answer(runId: string, questionId: string, request: AnswerRequest & { answer_id: string }): Promise<void> {
    return this.call("POST", runPath(runId, "questions", questionId, "answer"), request);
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
    for (let losses = 0; ; ) {
      try {
        const path = withQuery(runPath(runId, "attach"), { since_seq: next, live, activity });
        const response = await this.#send({ method: "GET", path, signal });
        losses = 0;
        for await (const data of dataOf(response.text)) {
          const event: WatchedEvent = JSON.parse(data);
          if (event.seq !== undefined) next = event.seq + 1;
          yield event;
        }
        const { status, last_seq } = await this.summary(runId);
        if (isFinished(status) && last_seq < next) return;
      } catch (error) {
        signal?.throwIfAborted();
        await this.#recover(error, ++losses);
      }
    }
  }

  /** The unfinished runs and those that ended since `endedSince`, by id, each time they change. It never ends by itself. */
  async *fleet(
    options: { endedSince?: Date; signal?: AbortSignal } = {},
  ): AsyncGenerator<ReadonlyMap<string, RunSummary>> {
    const { endedSince, signal } = options;
    const known = new Map<string, RunSummary>();
    for (let losses = 0; ; ) {
      try {
        const path = withQuery("/api/v1/fleet", { ended_since: endedSince?.toISOString() });
        for await (const data of dataOf((await this.#send({ method: "GET", path, signal })).text)) {
          const { whole, runs, removed }: FleetUpdate = JSON.parse(data);
          losses = 0;
          if (whole) known.clear();
          for (const run of runs) known.set(run.run_id, run);
          for (const id of removed) known.delete(id);
          yield known;
        }
      } catch (error) {
        signal?.throwIfAborted();
        await this.#recover(error, ++losses);
      }
    }
  }

  /** Any route. The body of the response is JSON, or nothing. */
  async call<Result>(method: HttpRequest["method"], path: string, body?: unknown): Promise<Result> {
    const text = await this.text(method, path, body);
    return text === "" ? (undefined as Result) : JSON.parse(text);
  }

  async text(method: HttpRequest["method"], path: string, body?: unknown): Promise<string> {
    for (let losses = 1; ; losses++) {
      try {
        return await textOf(
          await this.#send({ method, path, body: body === undefined ? undefined : JSON.stringify(body) }),
        );
      } catch (error) {
        await this.#recover(error, losses);
      }
    }
  }

  async #send(request: Omit<HttpRequest, "headers">): Promise<HttpResponse> {
    const headers = {
      ...this.#options.headers,
      ...(request.body !== undefined && { "content-type": "application/json" }),
    };
    const response = await this.#options.transport({ ...request, headers });
    if (response.status >= 400) throw await refusalIn(response);
    return response;
  }

  async #recover(error: unknown, losses: number): Promise<void> {
    const { reconnect } = this.#options;
    if (!(error instanceof ConnectionLost) || !reconnect) throw error;
    if (losses > MAX_RECONNECTS) {
      throw new FabroError(
        "supervisor_unreachable",
        `The connection to the supervisor keeps breaking: ${error.message}.`,
      );
    }
    await reconnect();
  }
}

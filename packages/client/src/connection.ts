import {
  ACTOR_HEADER,
  type ActingFor,
  addressOf,
  type ErrorBody,
  FabroError,
  isApiErrorCode,
  type ResultOf,
  type RouteId,
} from "@fabro/protocol";
import { dataOf } from "./sse.ts";
import { ConnectionLost, type HttpRequest, type HttpResponse, type Transport } from "./transport.ts";

/** Bounded, so that a supervisor which crashes at every start is not restarted forever. */
const MAX_RECONNECTS = 8;

export interface ClientOptions {
  transport: Transport;
  headers?: Record<string, string>;
  /** Restarts or waits for the supervisor, or throws. If omitted, ConnectionLost is thrown to the caller. */
  reconnect?(lost: ConnectionLost): Promise<void>;
  /** How many times in a row a stream may break without getting a response. Default 8. */
  mostStreamLosses?: number;
}

export interface SendOptions {
  /** Ends the request, and its retries. */
  signal?: AbortSignal;
  /** False for a request that must not be made twice. It then rejects with ConnectionLost. */
  retries?: boolean;
}

export interface RequestOptions extends SendOptions {
  query?: object;
  body?: object;
}

async function textOf(response: HttpResponse): Promise<string> {
  let text = "";
  for await (const chunk of response.text) text += chunk;
  return text;
}

async function errorOf(response: HttpResponse): Promise<Error> {
  const text = await textOf(response);
  const [error] = text.startsWith('{"errors"') ? (JSON.parse(text) as ErrorBody).errors : [];
  // A proxy answers for a supervisor that is down.
  if (!error && [502, 503, 504].includes(response.status))
    return new ConnectionLost(`a proxy answered HTTP ${response.status}`);
  if (!error && response.status === 413)
    return new FabroError(
      "invalid_request",
      "A proxy refused this as too large. Send less, or raise the proxy's limit.",
    );
  const code = error && isApiErrorCode(error.code) ? error.code : "internal_error";
  return new FabroError(code, error?.detail ?? `The supervisor answered HTTP ${response.status}.`);
}

/** Requests and streams that are retried on a broken connection. An API error is thrown as a FabroError. */
export class Connection {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  /** Options for a client whose requests are recorded as someone else's. */
  protected optionsFor(actor: ActingFor): ClientOptions {
    const headers = { ...this.#options.headers, [ACTOR_HEADER]: encodeURIComponent(JSON.stringify(actor)) };
    return { ...this.#options, headers };
  }

  /** The messages of a stream, opened again with `requestOf` each time it ends, until `isOver`. */
  protected async *stream<Message>(
    requestOf: () => Omit<HttpRequest, "headers">,
    isOver: () => Promise<boolean> | boolean = () => false,
  ): AsyncGenerator<Message> {
    for (let losses = 0; ; ) {
      const request = requestOf();
      try {
        const response = await this.#send(request);
        losses = 0;
        for await (const batch of dataOf(response.text)) for (const data of batch) yield JSON.parse(data);
        if (await isOver()) return;
      } catch (error) {
        request.signal?.throwIfAborted();
        await this.#recover(error, ++losses, this.#options.mostStreamLosses);
      }
    }
  }

  /** Calls a route by its `operationId`. `params` fill its path, in order. */
  request<Id extends RouteId>(
    id: Id,
    params: readonly string[] = [],
    { query, body, ...options }: RequestOptions = {},
  ): Promise<ResultOf<Id>> {
    const { method, path } = addressOf(id, params, query);
    return this.call(method, path, body, options);
  }

  /** For a route whose response is not JSON. */
  download(id: RouteId, params: readonly string[], query?: object): Promise<Uint8Array> {
    return this.#repeating(addressOf(id, params, query), (response) => {
      if (!response.bytes) throw new FabroError("unsupported", "This transport cannot download bytes.");
      return response.bytes();
    });
  }

  /** Calls any path. Resolves with the parsed JSON body, or undefined if the body is empty. */
  async call<Result>(
    method: HttpRequest["method"],
    path: string,
    body?: unknown,
    options?: SendOptions,
  ): Promise<Result> {
    const text = await this.text(method, path, body, options);
    return text === "" ? (undefined as Result) : JSON.parse(text);
  }

  text(
    method: HttpRequest["method"],
    path: string,
    body?: unknown,
    { signal, retries = true }: SendOptions = {},
  ): Promise<string> {
    const request = { method, path, body: body === undefined ? undefined : JSON.stringify(body), signal };
    return retries ? this.#repeating(request, textOf) : this.#send(request).then(textOf);
  }

  async #repeating<Body>(
    request: Omit<HttpRequest, "headers">,
    read: (response: HttpResponse) => Promise<Body>,
  ): Promise<Body> {
    for (let losses = 1; ; losses++) {
      try {
        return await read(await this.#send(request));
      } catch (error) {
        request.signal?.throwIfAborted();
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
    if (response.status >= 400) throw await errorOf(response);
    return response;
  }

  async #recover(error: unknown, losses: number, maxLosses = MAX_RECONNECTS): Promise<void> {
    const { reconnect } = this.#options;
    if (!(error instanceof ConnectionLost) || !reconnect) throw error;
    if (losses > maxLosses) {
      throw new FabroError(
        "supervisor_unreachable",
        `The connection to the supervisor keeps breaking: ${error.message}.`,
      );
    }
    await reconnect(error);
  }
}

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  path: string;
  headers: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
}

export interface HttpResponse {
  status: number;
  /** Throws a ConnectionLost if the body breaks off. */
  text: AsyncIterable<string>;
  /** The same body, undecoded. Only `download` needs it. */
  bytes?(): Promise<Uint8Array>;
}

/** Rejects with a ConnectionLost if no response came. */
export type Transport = (request: HttpRequest) => Promise<HttpResponse>;

/** The supervisor was unreachable or the connection broke. The request may or may not have taken effect. */
export class ConnectionLost extends Error {}

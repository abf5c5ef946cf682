// Reads a request's body.
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { FabroError } from "@fabro/protocol";
import type { Jobs } from "../jobs/jobs.ts";

const MAX_BODY_BYTES = 1024 * 1024;
/** For a request that may hold a workflow or images. */
export const MAX_LARGE_BODY_BYTES = 64 * 1024 * 1024;
/** A larger body has its photos shrunk in a thread first, since parsing a whole photo would delay all steers by 30 ms. */
const MAX_INLINE_BYTES = 2 * 1024 * 1024;

async function* chunksOf(request: IncomingMessage, limit: number): AsyncGenerator<Buffer<ArrayBuffer>> {
  let length = 0;
  // An overlong body is read to its end, since a client that is still writing would miss the error response.
  for await (const chunk of request) {
    length += chunk.length;
    if (length <= limit) yield chunk;
  }
  if (length > limit)
    throw new FabroError("invalid_request", `The request is ${length} bytes long and the limit is ${limit}.`);
}

export function textOf(request: IncomingMessage, limit: number): Promise<string> {
  return text(chunksOf(request, limit));
}

async function bytesOf(request: IncomingMessage, jobs: Jobs, limit: number): Promise<Uint8Array | ArrayBuffer> {
  const [head, rest]: [Buffer<ArrayBuffer>[], Blob[]] = [[], []];
  let length = 0;
  for await (const chunk of chunksOf(request, limit)) {
    length += chunk.length;
    // Blobs are joined and handed to a thread with no further copy.
    if (length > MAX_INLINE_BYTES) rest.push(new Blob([chunk]));
    else head.push(chunk);
  }
  if (rest.length === 0) return Buffer.concat(head);
  const body = new Blob([...head, ...rest]);
  return (await jobs.shrinkPhotosIn(body)) ?? body.arrayBuffer();
}

/** An empty body reads as `{}`. */
export async function jsonOf(request: IncomingMessage, jobs: Jobs, limit = MAX_BODY_BYTES): Promise<unknown> {
  const json = new TextDecoder().decode(await bytesOf(request, jobs, limit));
  try {
    return JSON.parse(json.trim() || "{}");
  } catch {
    throw new FabroError("invalid_request", "The request body is not JSON.");
  }
}

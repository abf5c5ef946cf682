import type { IncomingMessage } from "node:http";

/**
 * The body of a model's reply, for the provider's client. After `signal` it neither ends nor fails: passing an error
 * through the client's chain of streams would delay the request that follows an interrupt.
 */
export function replyBody(incoming: IncomingMessage, signal: RequestInit["signal"]): ReadableStream<Uint8Array> {
  let isCancelled = false;
  return new ReadableStream({
    start(controller) {
      incoming.on("data", (chunk: Buffer) => isCancelled || controller.enqueue(chunk));
      incoming.on("end", () => isCancelled || controller.close());
      incoming.on("error", (error) => signal?.aborted || controller.error(error));
    },
    cancel() {
      isCancelled = true;
      incoming.destroy();
    },
  });
}

import type { IncomingMessage } from "node:http";
import { joinDeltas } from "./join-deltas.ts";

/** A pause is at most this share of the reply's age, so that it adds little to a short reply. */
const MAX_SHARE_OF_REPLY = 0.25;

let pauseMs = 0;

/** Sets how long a stream is left unread between reads. With many workers, waking each for every delta fills the CPU. */
export function setStreamPause(ms: number): void {
  pauseMs = ms;
}

/**
 * The body of a model's reply, for the provider's client. After `signal` it neither ends nor fails: passing an error
 * through the client's chain of streams would delay the request that follows an interrupt.
 */
export function replyBody(
  incoming: IncomingMessage,
  signal: RequestInit["signal"],
  repairLines?: (lines: string) => string,
): ReadableStream<Uint8Array> {
  const { socket } = incoming;
  const began = performance.now();
  let unsent = "";
  let partialLine = "";
  let isCancelled = false;

  function start(controller: ReadableStreamDefaultController<Uint8Array>): void {
    const pass = (): void => {
      const all = partialLine + unsent;
      const end = repairLines && !incoming.readableEnded ? all.lastIndexOf("\n") + 1 : all.length;
      const text = repairLines?.(all.slice(0, end)) ?? all;
      if (text !== "" && !isCancelled) controller.enqueue(Buffer.from(pauseMs > 0 ? joinDeltas(text) : text));
      [unsent, partialLine] = ["", all.slice(end)];
    };
    const passAndPause = (): void => {
      pass();
      // Once a reply is complete, its connection may be serving the next one.
      if (pauseMs === 0 || incoming.complete) return;
      socket.pause();
      const usualMs = Math.min(pauseMs, (performance.now() - began) * MAX_SHARE_OF_REPLY);
      // Workers that began together would otherwise wake together.
      setTimeout(() => socket.resume(), usualMs * (0.5 + Math.random())).unref();
    };
    incoming.setEncoding("utf8").on("data", (text: string) => {
      if (unsent === "") setImmediate(passAndPause);
      unsent += text;
    });
    incoming.on("end", () => {
      pass();
      if (!isCancelled) controller.close();
    });
    incoming.on("error", (error) => signal?.aborted || controller.error(error));
  }

  function cancel(): void {
    isCancelled = true;
    incoming.destroy();
  }

  return new ReadableStream({ start, cancel });
}

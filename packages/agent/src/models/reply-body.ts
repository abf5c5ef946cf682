import type { IncomingMessage } from "node:http";
import { joinDeltas } from "./join-deltas.ts";

/** So that a rest adds little to a short reply. */
const LONGEST_SHARE_OF_REPLY = 0.25;

let restMs = 0;

/** Waking a process for each delta is what a crowded machine cannot afford. This is how long a stream rests between reads. */
export function setStreamRest(ms: number): void {
  restMs = ms;
}

/**
 * The body of a model's reply, for the provider's client. After `signal` it neither ends nor fails: an error's way
 * through the client's chain of streams would take a millisecond from the request that follows an interrupt.
 */
export function replyBody(incoming: IncomingMessage, signal: RequestInit["signal"]): ReadableStream<Uint8Array> {
  const { socket } = incoming;
  const began = performance.now();
  let unsent = "";
  let isCancelled = false;

  function start(controller: ReadableStreamDefaultController<Uint8Array>): void {
    const pass = (): void => {
      if (unsent !== "" && !isCancelled) controller.enqueue(Buffer.from(restMs > 0 ? joinDeltas(unsent) : unsent));
      unsent = "";
    };
    const passAndRest = (): void => {
      pass();
      // The connection of a whole reply may be serving another by now.
      if (restMs === 0 || incoming.complete) return;
      socket.pause();
      const usualMs = Math.min(restMs, (performance.now() - began) * LONGEST_SHARE_OF_REPLY);
      // Workers that began together would otherwise wake together.
      setTimeout(() => socket.resume(), usualMs * (0.5 + Math.random())).unref();
    };
    incoming.setEncoding("utf8").on("data", (text: string) => {
      if (unsent === "") setImmediate(passAndRest);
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

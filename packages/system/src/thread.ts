// Work whose cost depends on a user's data runs in a thread, where it holds up nothing and can be ended.
import { parentPort, Worker, workerData } from "node:worker_threads";
import { type ErrorCode, FabroError, formatDuration, messageOf } from "@fabro/protocol";

type Reply<Result> = { result: Result } | { error: { message: string; code?: ErrorCode } };

export interface ThreadLimit {
  /** Completes "... took more than 20s". */
  what: string;
  limitMs: number;
}

/** Runs `script`, which must call `serveThread`. Settles once the thread is gone, with `timed_out` past the limit. */
export async function inThread<Result>(
  script: string,
  input: unknown,
  { what, limitMs }: ThreadLimit,
): Promise<Result> {
  const thread = new Worker(script, { workerData: input, execArgv: [] });
  let timer: NodeJS.Timeout | undefined;
  try {
    const reply = await new Promise<Reply<Result>>((resolve, reject) => {
      const late = `${what} took more than ${formatDuration(limitMs)}, and was stopped.`;
      timer = setTimeout(() => reject(new FabroError("timed_out", late)), limitMs);
      thread.on("message", resolve).on("error", reject);
      thread.on("exit", () => reject(new Error(`${what} ended with no result.`)));
    });
    if ("result" in reply) return reply.result;
    const { code, message } = reply.error;
    throw code ? new FabroError(code, message) : new Error(message);
  } finally {
    clearTimeout(timer);
    await thread.terminate();
  }
}

/** A result that is a Uint8Array is moved and not copied, so it must own its whole buffer. */
export async function serveThread<Input>(work: (input: Input) => unknown): Promise<void> {
  try {
    const result = await work(workerData);
    parentPort?.postMessage({ result }, result instanceof Uint8Array ? [result.buffer as ArrayBuffer] : []);
  } catch (error) {
    const code = error instanceof FabroError ? error.code : undefined;
    parentPort?.postMessage({ error: { message: messageOf(error), code } });
  }
}

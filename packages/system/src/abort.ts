import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";

/**
 * Runs `work` with a controller that also aborts with any of `parents`.
 * `AbortSignal.any` cannot be released, and on Node 20 leaves an entry on a long-lived parent for every use.
 */
export async function withChildController<Result>(
  parents: readonly AbortSignal[],
  work: (controller: AbortController) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const follow = (): void => controller.abort(parents.find(({ aborted }) => aborted)?.reason);
  for (const parent of parents) parent.addEventListener("abort", follow);
  if (parents.some(({ aborted }) => aborted)) follow();
  try {
    return await work(controller);
  } finally {
    for (const parent of parents) parent.removeEventListener("abort", follow);
  }
}

/** Settles with `promise`, or rejects with the signal's reason as soon as it aborts. */
export function untilAborted<Result>(promise: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason);
    signal.addEventListener("abort", giveUp);
    if (signal.aborted) giveUp();
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}

/** Timers stop while the machine sleeps, so a long wait checks the wall clock this often. */
const MAX_STEP_MS = 30_000;

export async function sleepUntil(time: number, signal: AbortSignal): Promise<void> {
  while (Date.now() < time && !signal.aborted)
    await delay(Math.min(time - Date.now(), MAX_STEP_MS), undefined, { signal }).catch(() => {});
  signal.throwIfAborted();
}

const MAX_TICK_MS = 1000;

/** A stopwatch that counts only while `isRunning` is true. */
export interface Clock {
  usedMs: number;
  isRunning(): boolean;
  onTick?(usedMs: number): void;
}

/**
 * Calls `expire` once `clock` has reached `ms`, and returns a function that cancels it.
 * It counts in ticks, so time for which the machine slept or the process was stopped costs one tick at most.
 */
export function setAwakeTimeout(
  ms: number,
  expire: () => void,
  clock: Clock = { usedMs: 0, isRunning: () => true },
): () => void {
  const tickMs = Math.max(1, Math.min(MAX_TICK_MS, Math.ceil(ms / 10)));
  const timer = setInterval(() => {
    if (clock.isRunning()) clock.usedMs += tickMs;
    if (clock.usedMs < ms) return clock.onTick?.(clock.usedMs);
    clearInterval(timer);
    expire();
  }, tickMs);
  return () => clearInterval(timer);
}

/** The reason of a signal that a time limit aborted. */
export class TimedOut extends Error {
  readonly limitMs: number;

  constructor(limitMs: number) {
    super(`timed out after ${limitMs} ms`);
    this.limitMs = limitMs;
  }
}

/** Runs `work` with a signal that aborts with `parent`, or with a TimedOut after `limitMs`. */
export function withTimeLimit<Result>(
  limitMs: number | undefined,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
  clock?: Clock,
): Promise<Result> {
  return withChildController([parent], async (controller) => {
    const cancel = limitMs ? setAwakeTimeout(limitMs, () => controller.abort(new TimedOut(limitMs)), clock) : undefined;
    try {
      return await work(controller.signal);
    } finally {
      cancel?.();
    }
  });
}

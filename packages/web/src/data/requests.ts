import { codeOf } from "@fabro/protocol";
import { useEffect, useRef, useState } from "react";
import { useChanges } from "./changes.ts";
import { connection } from "./connection.ts";

/** Whether the request may have been accepted, by this try or an earlier one. Any other error is a refusal. */
export function isUncertain(error: unknown): boolean {
  return /^(?:supervisor_unreachable|internal_error|journal_unavailable|unauthorized|forbidden)/.test(
    codeOf(error) ?? "",
  );
}

/** Returns `error` until the connection or `situation` changes, since it may have stopped being true then. */
export function useWhileTrue(error: unknown, situation: string): unknown {
  useChanges(connection.changes);
  const now = `${connection.state} ${situation}`;
  const seen = useRef({ error, at: now, isStale: false });
  if (seen.current.error !== error) seen.current = { error, at: now, isStale: false };
  seen.current.isStale ||= seen.current.at !== now;
  return seen.current.isStale ? undefined : error;
}

export interface Action {
  isBusy: boolean;
  /** Why the last request failed. */
  error: unknown;
  /** Does nothing while another is under way. */
  run(work: () => Promise<unknown>): void;
  /** Runs the last work again. */
  retry(): void;
  clear(): void;
}

/** An error is dropped once `situation` changes. */
export function useAction(situation = ""): Action {
  const [{ isBusy, error }, set] = useState<{ isBusy: boolean; error?: unknown }>({ isBusy: false });
  const last = useRef({ work: async (): Promise<unknown> => undefined, isUnderWay: false });
  const run = (work: () => Promise<unknown>): void => {
    if (last.current.isUnderWay) return;
    last.current = { work, isUnderWay: true };
    set({ isBusy: true });
    const end = (failure?: unknown): void => {
      last.current.isUnderWay = false;
      set({ isBusy: false, error: failure });
    };
    work().then(() => end(), end);
  };
  return {
    isBusy,
    error: useWhileTrue(error, situation),
    run,
    retry: () => run(last.current.work),
    clear: () => set(({ isBusy }) => ({ isBusy })),
  };
}

export interface Loaded<Value> {
  value?: Value;
  error?: unknown;
  reload(): void;
}

/** Loads again when `key` changes or the connection returns, one load at a time, and keeps the last value meanwhile. */
export function useLoaded<Value>(load: () => Promise<Value>, key: unknown): Loaded<Value> {
  const [result, setResult] = useState<{ value?: Value; error?: unknown }>({});
  const [reloads, setReloads] = useState(0);
  useChanges(connection.changes);
  const wanted = `${key} ${reloads} ${connection.recoveries}`;
  const latest = useRef({ load, wanted, queue: Promise.resolve() });
  Object.assign(latest.current, { load, wanted });
  useEffect(() => {
    const { current } = latest;
    current.queue = current.queue.then(async () => {
      if (current.wanted !== wanted) return;
      await current.load().then(
        (value) => setResult({ value }),
        (error: unknown) => setResult(({ value }) => ({ value, error })),
      );
    });
  }, [wanted]);
  return { ...result, reload: () => setReloads((count) => count + 1) };
}

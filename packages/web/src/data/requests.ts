import { messageOf } from "@fabro/protocol";
import { useEffect, useRef, useState } from "react";

export interface Action {
  isBusy: boolean;
  /** Why the last request failed. */
  error: string | undefined;
  /** Does nothing while another is under way. */
  run(work: () => Promise<unknown>): void;
}

export function useAction(): Action {
  const [{ isBusy, error }, set] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  const isUnderWay = useRef(false);
  const run = (work: () => Promise<unknown>): void => {
    if (isUnderWay.current) return;
    isUnderWay.current = true;
    set({ isBusy: true });
    const end = (failure?: string): void => {
      isUnderWay.current = false;
      set({ isBusy: false, error: failure });
    };
    work().then(
      () => end(),
      (failure: unknown) => end(messageOf(failure)),
    );
  };
  return { isBusy, error, run };
}

/** Loads again when `key` changes, one load at a time, and keeps the last value meanwhile. */
export function useLoaded<Value>(load: () => Promise<Value>, key: unknown): { value?: Value; error?: string } {
  const [result, setResult] = useState<{ value?: Value; error?: string }>({});
  const latest = useRef({ load, key, queue: Promise.resolve() });
  Object.assign(latest.current, { load, key });
  useEffect(() => {
    const { current } = latest;
    current.queue = current.queue.then(async () => {
      if (current.key !== key) return;
      setResult(
        await current.load().then(
          (value) => ({ value }),
          (error: unknown) => ({ error: messageOf(error) }),
        ),
      );
    });
  }, [key]);
  return result;
}

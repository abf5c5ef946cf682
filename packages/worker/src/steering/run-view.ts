import type { EventDraft, RunState } from "@fabro/protocol";
import type { EventEmitter } from "eventemitter3";

/** The run as this worker knows it: the journal, plus its own events and the control messages read since. */
export interface RunView {
  state: RunState;
  /** Folds the event into `state` before it returns. */
  emit(draft: EventDraft): void;
  /** Fires after every event and control message. */
  changes: EventEmitter<{ changed: [] }>;
}

/** Resolves with the first value that `read` gives, now or after a change. Rejects once `signal` aborts. */
export function until<Value>(
  view: RunView,
  signal: AbortSignal,
  read: () => Value | undefined | false,
): Promise<Value> {
  return new Promise((resolve, reject) => {
    const check = (): void => {
      const value = signal.aborted ? undefined : read();
      if (!value && !signal.aborted) return;
      view.changes.off("changed", check);
      signal.removeEventListener("abort", check);
      if (value) resolve(value);
      else reject(signal.reason);
    };
    view.changes.on("changed", check);
    signal.addEventListener("abort", check);
    check();
  });
}

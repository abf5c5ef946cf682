import { useSyncExternalStore } from "react";

/** A value in the browser's storage, so that it survives a reload, Back or an unmount. */
export interface Stored<Value> {
  get(): Value;
  set(value: Value): void;
  subscribe(listener: () => void): () => void;
}

const opened = new Map<string, Stored<unknown>>();

/** The same key gives the same object. All tabs share the value, and it outlasts them, unless it is in sessionStorage. */
export function stored<Value>(key: string, initial: Value, storage = localStorage): Stored<Value> {
  const known = opened.get(key) as Stored<Value> | undefined;
  if (known) return known;
  const listeners = new Set<() => void>();
  let [text, value]: [string | null, Value] = [null, initial];
  const made: Stored<Value> = {
    get() {
      // React needs the same object for as long as the value is the same.
      const now = storage.getItem(key);
      if (now !== text) [text, value] = [now, now === null ? initial : JSON.parse(now)];
      return value;
    },
    set(next) {
      const json = JSON.stringify(next);
      if (json === JSON.stringify(initial)) storage.removeItem(key);
      else storage.setItem(key, json);
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      // Another tab has changed a value.
      addEventListener("storage", listener);
      return () => {
        listeners.delete(listener);
        removeEventListener("storage", listener);
      };
    },
  };
  opened.set(key, made);
  return made;
}

export function useValue<Value>({ subscribe, get }: Stored<Value>): Value {
  return useSyncExternalStore(subscribe, get);
}

/** Like `useState`. */
export function useStored<Value>(key: string, initial: Value, storage?: Storage): [Value, (value: Value) => void] {
  const place = stored(key, initial, storage);
  return [useValue(place), place.set];
}

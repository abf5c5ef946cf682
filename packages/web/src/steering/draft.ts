import { useLayoutEffect, useState } from "react";

const ADOPTED = "fabro-adopted";

/** A value in sessionStorage, so that it survives a reload or an unmount. */
export function stored<Value>(key: string, initial: Value): { get(): Value; set(value: Value): void } {
  return {
    get: () => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? initial,
    set: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
  };
}

/** Moves text that was typed for a now closed question into the composer. */
export function passToComposer(words: string): void {
  dispatchEvent(new CustomEvent(ADOPTED, { detail: words }));
}

export function useDraft(runId: string): {
  text: string;
  wasAdopted: boolean;
  change(to: (text: string) => string): void;
} {
  const [draft] = useState(() => stored(`draft ${runId}`, ""));
  const [shown, show] = useState(() => ({ text: draft.get(), wasAdopted: false }));
  // A layout effect, so that the listener exists before an effect of the same render calls `passToComposer`.
  useLayoutEffect(() => {
    const adopt = (event: Event): void => {
      draft.set([draft.get(), (event as CustomEvent<string>).detail].filter(Boolean).join("\n"));
      show({ text: draft.get(), wasAdopted: true });
    };
    addEventListener(ADOPTED, adopt);
    return () => removeEventListener(ADOPTED, adopt);
  }, [draft]);
  const change = (to: (text: string) => string): void => {
    draft.set(to(draft.get()));
    show({ text: draft.get(), wasAdopted: false });
  };
  return { ...shown, change };
}

import { useSyncExternalStore } from "react";

/** The styles change their layout at the same width. */
const wide = matchMedia("(width >= 760px)");

function subscribe(listener: () => void): () => void {
  wide.addEventListener("change", listener);
  return () => wide.removeEventListener("change", listener);
}

export const useIsWide = (): boolean => useSyncExternalStore(subscribe, () => wide.matches);

import type { KeyboardEvent } from "react";

/** A touch keyboard has no Shift+Enter, so there Enter makes a new line, and a button sends. */
export function isSendKey({ key, shiftKey, ctrlKey, metaKey, nativeEvent }: KeyboardEvent): boolean {
  const isTouch = matchMedia("(pointer: coarse)").matches;
  return key === "Enter" && !shiftKey && !nativeEvent.isComposing && (!isTouch || ctrlKey || metaKey);
}

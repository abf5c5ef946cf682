// The page changes by itself, so input that was meant for one control can land on another that has taken its place.
import { INPUT_GUARD_MS } from "@fabro/protocol";
import { type ComponentProps, type ReactNode, useEffect, useState } from "react";

/** For the whole page: a double click presses a button or a link once, and so does an Enter that is held down. */
export function ignoreStrayInput(): void {
  const ignore = (event: Event): void => {
    event.preventDefault();
    event.stopPropagation();
  };
  const isOnControl = ({ target }: Event): boolean => target instanceof Element && target.closest("button, a") !== null;
  addEventListener("click", (event) => event.detail > 1 && isOnControl(event) && ignore(event), true);
  addEventListener(
    "keydown",
    (event) => event.repeat && event.key === "Enter" && !event.shiftKey && ignore(event),
    true,
  );
  // A file that misses its target would be opened in place of the page.
  for (const name of ["dragover", "drop"] as const)
    addEventListener(name, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
}

/**
 * A button that acts on a run. It ignores clicks until the user has had time to see it: just after it appears, and
 * after each change of `about`. Change `about` whenever the button moves or its meaning changes.
 */
export function GuardedButton({
  about = "",
  onClick,
  ...rest
}: ComponentProps<"button"> & { about?: string }): ReactNode {
  const [seen, setSeen] = useState<string>();
  useEffect(() => {
    setSeen(undefined);
    const timer = setTimeout(() => setSeen(about), INPUT_GUARD_MS);
    return () => clearTimeout(timer);
  }, [about]);
  const isSeen = seen === about;
  // Not `disabled`, which would take the keyboard's focus away.
  return <button {...rest} type="button" aria-disabled={!isSeen} onClick={isSeen ? onClick : undefined} />;
}

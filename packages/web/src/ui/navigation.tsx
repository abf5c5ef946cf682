import { type ComponentProps, type ReactNode, useEffect, useSyncExternalStore } from "react";
import { attention } from "../data/attention.ts";
import { useChanges } from "../data/changes.ts";

function subscribe(listener: () => void): () => void {
  addEventListener("popstate", listener);
  return () => removeEventListener("popstate", listener);
}

export function usePath(): string {
  return useSyncExternalStore(subscribe, () => location.pathname);
}

/** With `replaces`, Back skips the page that is left. */
export function navigate(path: string, { replaces = false } = {}): void {
  history[replaces ? "replaceState" : "pushState"](null, "", path);
  dispatchEvent(new PopStateEvent("popstate"));
  scrollTo(0, 0);
}

export function Link({ to, onClick, ...rest }: ComponentProps<"a"> & { to: string }): ReactNode {
  return (
    <a
      {...rest}
      href={to}
      onClick={(event) => {
        onClick?.(event);
        if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
        event.preventDefault();
        navigate(to);
      }}
    />
  );
}

/** The title starts with the number of runs that need the user. */
export function useTitle(title: string): void {
  useChanges(attention.changes);
  const { count } = attention;
  useEffect(() => {
    document.title = `${count > 0 ? `(${count}) ` : ""}${title} · fabro`;
  }, [title, count]);
}

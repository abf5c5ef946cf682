import type { DiffLine, Span } from "@fabro/format";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { Changes, useChanges } from "../data/changes.ts";

const clock = new Changes();
setInterval(() => clock.announce(), 1000);

/** Calls `text` again every second, for clocks and countdowns. */
export function Ticking({ text }: { text: () => string }): ReactNode {
  useChanges(clock);
  return text();
}

export function Badge({ mark: [symbol, tone], children }: { mark: Span; children: ReactNode }): ReactNode {
  return (
    <span className={`badge tone-${tone}`}>
      <span aria-hidden="true">{symbol}</span> {children}
    </span>
  );
}

export function Problem({ children }: { children: ReactNode }): ReactNode {
  return children ? (
    <p role="alert" className="problem">
      {children}
    </p>
  ) : null;
}

/** A path on one line. If it does not fit, its directory is cut and not its name. */
export function Path({ path }: { path: string }): ReactNode {
  const at = path.lastIndexOf("/", path.length - 2);
  return (
    <code className="path" title={path}>
      {at > 0 && <span className="directory">{path.slice(0, at)}</span>}
      <span>{at > 0 ? path.slice(at) : path}</span>
    </code>
  );
}

export function LineCounts({ additions, deletions }: { additions: number; deletions: number }): ReactNode {
  return (
    <span className="whole">
      <span className="tone-green">+{additions}</span> <span className="tone-red">−{deletions}</span>
    </span>
  );
}

export function Empty({ isLoading, children }: { isLoading?: boolean; children: ReactNode }): ReactNode {
  return (
    <div className={isLoading ? "empty loading" : "empty"} role={isLoading ? "status" : undefined}>
      {children}
    </div>
  );
}

/** A scrolling region that can take focus, so that keyboard users can scroll it. */
export function Scroller({ label, className = "", ...rest }: ComponentProps<"div"> & { label: string }): ReactNode {
  // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow keys.
  // biome-ignore lint/a11y/useSemanticElements: a fieldset is for a form.
  return <div {...rest} role="group" aria-label={label} tabIndex={0} className={`scroller ${className}`} />;
}

/** A <details> element whose children are rendered only while it is open. */
export function Collapsible({
  summary,
  isOpen = false,
  className,
  children,
}: {
  summary: ReactNode;
  isOpen?: boolean;
  className?: string;
  children: () => ReactNode;
}): ReactNode {
  const [open, setOpen] = useState(isOpen);
  return (
    <details className={className} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {open && children()}
    </details>
  );
}

/** How many of `total` to show, and a button for more. */
export function useMore(total: number, step: number, what: string): [count: number, button: ReactNode] {
  const [count, setCount] = useState(step);
  const button = total > count && (
    <button type="button" className="more" onClick={() => setCount(count + 4 * step)}>
      Show {what} ({total - count})
    </button>
  );
  return [count, button];
}

const SIGNS = { added: "+", removed: "-", context: " ", gap: "⋮" };

export function Diff({ lines }: { lines: readonly DiffLine[] }): ReactNode {
  const [count, more] = useMore(lines.length, 300, "more lines");
  return (
    <div className="diff">
      {lines.slice(0, count).map(({ kind, text }, index) => (
        <div key={index} className={kind}>{`${SIGNS[kind]} ${text}`}</div>
      ))}
      {more}
    </div>
  );
}

export function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ReactNode;
}): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    dialog.current?.querySelector("textarea")?.focus();
    return () => void (opener instanceof HTMLElement && opener.focus());
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <div className="bar">
        <h2 id={id}>{title}</h2>
        <button type="button" className="quiet" aria-label="Close" onClick={() => dialog.current?.close()}>
          ×
        </button>
      </div>
      {children}
    </dialog>
  );
}

/** Scrolls `frame`, and not the page around it, to one of its elements. */
export function centre(frame: Element | null, selector: string): void {
  const [inner, outer] = [frame?.querySelector(selector), frame].map((element) => element?.getBoundingClientRect());
  if (inner && outer)
    frame?.scrollBy(
      inner.x - outer.x + (inner.width - outer.width) / 2,
      inner.y - outer.y + (inner.height - outer.height) / 2,
    );
}

import type { FileDiff, LineComment, RunState, RunSummary } from "@fabro/protocol";
import { excerpt, plural } from "@fabro/protocol";
import { lazy, type ReactNode, Suspense, type TouchEvent, useCallback, useEffect, useMemo, useRef } from "react";
import { useStored, useValue } from "../data/stored.ts";
import { draftOf } from "../steering/draft.ts";
import { Failure } from "../ui/failure.tsx";
import { Empty, LineCounts } from "../ui/parts.tsx";
import { useIsWide } from "../ui/screen-size.ts";
import { CommentForm } from "./comment-form.tsx";
import type { DiffHandle } from "./diff-view.tsx";
import { FileTree, inTreeOrder } from "./file-tree.tsx";
import type { Range } from "./lines.ts";
import { addOpenComment, openCommentOf } from "./open-comment.ts";
import { looksAt, type Scope, useDiff } from "./use-diff.ts";

const MAX_STEPS = 500;
const loadDiffView = (): Promise<typeof import("./diff-view.tsx")> => import("./diff-view.tsx");
const DiffView = lazy(loadDiffView);

const isOnLineNumber = ({ nativeEvent }: TouchEvent): boolean =>
  nativeEvent.composedPath().some((node) => node instanceof Element && node.hasAttribute("data-column-number"));

function ScopePicker({
  state,
  scope,
  onPick,
}: {
  state: RunState;
  scope: Scope;
  onPick(scope: Scope): void;
}): ReactNode {
  const steps = [...state.steps.all.values()].filter(({ changes }) => changes.some(({ files }) => files.length > 0));
  return (
    <select
      aria-label="Which changes"
      value={scope}
      onChange={({ target: { value } }) => onPick(Number(value) || (value as Scope))}
    >
      <option value="all">All changes</option>
      <option value="since">Since I last looked</option>
      {steps
        .slice(-MAX_STEPS)
        .toReversed()
        .map(({ number, summary, undone }) => (
          <option
            key={number}
            value={number}
          >{`Step ${number}${undone ? ", undone" : ""}: ${excerpt(summary, 50)}`}</option>
        ))}
    </select>
  );
}

/** A run's changes, with comments on their lines. The comments gather in the composer, and go as one steer. */
export function Review({ run, state }: { run: RunSummary; state: RunState }): ReactNode {
  const { run_id: runId } = run;
  const [scope, setScope] = useStored<Scope>(`scope ${runId}`, "all", sessionStorage);
  const [isSplit, setSplit] = useStored("split diff", false);
  const isWide = useIsWide();
  const [open, setOpen] = [useValue(openCommentOf(runId)), openCommentOf(runId).set];
  const { comments } = useValue(draftOf(runId));
  const { value, error } = useDiff(run, scope);
  const { files: unsorted, notes = [], version } = value?.scope === scope ? value : {};
  const files = useMemo(() => unsorted && inTreeOrder(unsorted), [unsorted]);
  const view = useRef<DiffHandle>(null);
  const opener = useRef<Element>(null);
  const scrollTo = useCallback((index: number) => view.current?.scrollTo(index), []);
  // The library loads while the diff does.
  useEffect(() => void loadDiffView().catch(() => {}), []);

  function select(file: FileDiff, range: Range, edited?: LineComment): void {
    opener.current = document.activeElement;
    // Selecting other lines moves the comment that is being written, and loses none of it.
    const typed = open && open.text !== open.edited?.text ? open : undefined;
    setOpen({ file, ...range, text: typed?.text || (edited?.text ?? ""), edited: typed?.text ? typed.edited : edited });
  }

  function add(): string | undefined {
    const problem = addOpenComment(runId);
    if (problem) return problem;
    // What the agent makes of a review is what the user will want to see next.
    if (version && scope === "all") looksAt(run).set({ latest: version, baseline: version });
    close();
    return undefined;
  }

  function close(): void {
    setOpen(null);
    view.current?.clearSelection();
    if (opener.current instanceof HTMLElement) opener.current.focus();
  }

  const sum = (key: "additions" | "deletions"): number => files?.reduce((total, file) => total + file[key], 0) ?? 0;
  const nothing = { all: "No file has changed.", since: "Nothing has changed since you last looked." }[scope];
  return (
    <section className="review" aria-label="Changes">
      <div className="bar toolbar">
        <ScopePicker state={state} scope={scope} onPick={setScope} />
        {files && files.length > 0 && (
          <>
            <p className="facts whole">
              {plural(files.length, "file")} · <LineCounts additions={sum("additions")} deletions={sum("deletions")} />
            </p>
            <p className="facts wide-only">Click or drag over line numbers to comment.</p>
            <label className="end whole wide-only">
              <input type="checkbox" checked={isSplit} onChange={({ target }) => setSplit(target.checked)} /> Split view
            </label>
          </>
        )}
      </div>
      <Failure error={error} />
      {notes.map((note) => (
        <p key={note} className="notice">
          {note}
        </p>
      ))}
      {!files && !error && <Empty isLoading>Reading the workspace</Empty>}
      {files?.length === 0 && <Empty>{nothing ?? "This step changed no file."}</Empty>}
      {files && files.length > 0 && (
        // The mouse events that follow a tap on a line number would take the focus from the comment that it opened.
        <div className="files" onTouchEnd={(event) => isOnLineNumber(event) && event.preventDefault()}>
          <FileTree files={files} onPick={scrollTo} />
          <Suspense>
            <DiffView
              key={scope}
              ref={view}
              files={files}
              comments={comments}
              isSplit={isSplit && isWide}
              onSelect={select}
            />
          </Suspense>
        </div>
      )}
      {open && <CommentForm comment={open} onChange={setOpen} onAdd={add} onDiscard={close} />}
    </section>
  );
}

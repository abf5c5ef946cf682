import { describeActivity, diffOfCall, marginOf, plain } from "@fabro/format";
import {
  keepHeadAndTail,
  lastLines,
  nameOfActor,
  type OpenCall,
  placeOf,
  type RunState,
  type StepState,
  subjectOf,
  workingDirectoryOf,
} from "@fabro/protocol";
import { Fragment, memo, type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { useChanges } from "../data/changes.ts";
import type { Entry, RunFeed } from "../data/run-feed.ts";
import { UndoDialog } from "../steering/undo-dialog.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Collapsible, Diff, Empty, Path, Scroller, useMore } from "../ui/parts.tsx";
import { Pictures } from "./images.tsx";

const MAX_OUTPUT_BYTES = 60_000;
const MAX_LIVE_LINES = 14;
/** What a phone shows of a title. */
const MAX_TITLE_LENGTH = 20;
const NEAR_THE_END_PX = 60;

function Output({ text }: { text: string }): ReactNode {
  return text.trim() === "" ? null : (
    <pre className="output">{plain(keepHeadAndTail(text, MAX_OUTPUT_BYTES)).trimEnd()}</pre>
  );
}

function Thinking({ text, isOpen }: { text: string; isOpen?: boolean }): ReactNode {
  return text.trim() === "" ? null : (
    <Collapsible className="thinking" summary="Thinking" isOpen={isOpen}>
      {() => <p className="verbatim">{text.trim()}</p>}
    </Collapsible>
  );
}

function ToolCall({
  call,
  result,
  directory,
  children,
}: {
  children?: ReactNode;
  call: OpenCall;
  result?: { output: string; is_error: boolean; images?: unknown };
  directory: string;
}): ReactNode {
  const [symbol, tone, words] = result
    ? result.is_error
      ? ["✗", "red", "failed"]
      : ["✓", "green", "done"]
    : ["●", "cyan", "running"];
  const diff = result && !result.is_error ? diffOfCall(call.arguments) : [];
  const [{ command, file_path, path }, subject] = [Object(call.arguments), subjectOf(call.arguments, directory)];
  const summary = (
    <>
      <span role="img" aria-label={words} className={`mark tone-${tone}`}>
        {symbol}
      </span>
      <strong>{`${call.isFromSubAgent ? "↳ " : ""}${call.name}`}</strong>{" "}
      {command === undefined && (file_path ?? path) ? <Path path={subject} /> : <code>{subject}</code>}
    </>
  );
  // A command that may not fit the title is shown in full in the body.
  const isCut = typeof command === "string" && (command !== subject || command.length > MAX_TITLE_LENGTH);
  return (
    <Collapsible
      className="call"
      summary={summary}
      isOpen={!result || result.is_error || diff.length > 0 || result.images !== undefined}
    >
      {() => (
        <>
          {isCut && <Output text={`$ ${command}`} />}
          {diff.length > 0 ? (
            <Diff lines={diff} />
          ) : (
            <Output text={result?.output ?? lastLines(call.output, MAX_LIVE_LINES)} />
          )}
          {children}
        </>
      )}
    </Collapsible>
  );
}

function StepHeading({ step, onUndo }: { step: StepState; onUndo?: (step: StepState) => void }): ReactNode {
  return (
    <p className={step.undone ? "step undone" : "step"}>
      <span>{`Step ${step.number}${step.undone ? ", undone" : ""}`}</span>
      {onUndo && !step.undone && !step.unrecorded && (
        <button
          type="button"
          className="quiet"
          aria-label={`Undo from here, step ${step.number}`}
          onClick={() => onUndo(step)}
        >
          Undo from here
        </button>
      )}
    </p>
  );
}

const EntryView = memo(function EntryView({
  entry: { event, call, lines },
  directory,
}: {
  entry: Entry;
  directory: string;
}): ReactNode {
  switch (event.event) {
    case "stage.prompt":
      return (
        <>
          <Collapsible className="thinking" summary="Prompt">
            {() => <p className="verbatim">{event.properties.text}</p>}
          </Collapsible>
          <Pictures runId={event.run_id} images={event.properties.images} />
        </>
      );
    case "agent.message":
      return (
        <>
          <Thinking
            text={event.properties.content.flatMap((part) => (part.type === "reasoning" ? part.text : [])).join("\n")}
          />
          {event.properties.text.trim() !== "" && <Markdown text={event.properties.text} />}
        </>
      );
    case "agent.tool.completed":
      return (
        call && (
          <ToolCall call={call} result={event.properties} directory={directory}>
            <Pictures runId={event.run_id} images={event.properties.images} />
          </ToolCall>
        )
      );
    case "agent.steering.injected": {
      const { kind, text, attachment, images, comments = [] } = event.properties;
      const sender = nameOfActor(event.actor);
      return (
        <div className="steer">
          <p className="label">{`${kind === "append" ? "Steer" : kind === "interrupt" ? "Interrupt" : "Follow-up"}${sender ? ` from ${sender}` : ""}`}</p>
          <p className="verbatim">{text}</p>
          {comments.map((comment, at) => (
            <Collapsible key={at} summary={[placeOf(comment), comment.text].filter(Boolean).join(": ")}>
              {() => <Output text={comment.quote ?? "The file may hold secrets, so it is not quoted."} />}
            </Collapsible>
          ))}
          {attachment && <Collapsible summary="Attachment">{() => <Output text={attachment} />}</Collapsible>}
          <Pictures runId={event.run_id} images={images} />
        </div>
      );
    }
    case "command.completed":
      return <Output text={event.properties.output} />;
    case "interview.started":
      return <p className="verbatim">{event.properties.question}</p>;
    default:
      return lines?.map(([text, tone]) => (
        <p key={text} className={`note tone-${tone}`}>
          {text.replace(marginOf(event), (margin, at) => (at === 0 ? "" : margin)).replace(/ {2}\(step \d+\)$/, "")}
        </p>
      ));
  }
});

/** One stage's journaled entries, then its streaming output. Follows the end unless the user scrolls up. */
export function Transcript({ feed, state, stageId }: { feed: RunFeed; state: RunState; stageId: string }): ReactNode {
  useChanges(feed.liveChanges);
  const entries = feed.entries.get(stageId) ?? [];
  const [count, more] = useMore(entries.length, 80, "earlier");
  const frame = useRef<HTMLDivElement>(null);
  const [undoing, setUndoing] = useState<StepState>();
  const isAtEnd = useRef(true);
  /** While someone reads, new entries must not push old ones out from above them. */
  const from = useRef(0);
  from.current = Math.max(0, isAtEnd.current ? entries.length - count : Math.min(from.current, entries.length - count));
  const lastTop = useRef(0);
  useLayoutEffect(() => {
    if (!isAtEnd.current || !frame.current) return;
    frame.current.scrollTo(0, frame.current.scrollHeight);
    lastTop.current = frame.current.scrollTop;
  });
  const stage = state.stages.get(stageId);
  const isActive = stage !== undefined && state.activeStages.has(stage);
  const activity = isActive ? feed.activity.get(stageId) : undefined;
  const directory = workingDirectoryOf(state.spec);
  const canUndo = state.spec.workspace !== undefined;

  return (
    <Scroller
      label="Transcript"
      className="panel transcript"
      ref={frame}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        // The end also moves away when the content grows, so only scrolling up leaves it.
        if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX) isAtEnd.current = true;
        else if (scrollTop < lastTop.current) isAtEnd.current = false;
        lastTop.current = scrollTop;
      }}
    >
      {stage && <h2>{stage.scope.node_label ?? stage.nodeId}</h2>}
      {from.current > 0 && more}
      {entries.length === 0 && !isActive && <Empty>Nothing has happened here yet.</Empty>}
      {entries.slice(from.current).map((entry) => (
        <Fragment key={entry.event.seq}>
          {entry.step && entry.startsStep && (
            <StepHeading step={entry.step} onUndo={canUndo ? setUndoing : undefined} />
          )}
          <EntryView entry={entry} directory={directory} />
        </Fragment>
      ))}
      {undoing && <UndoDialog state={state} step={undoing} onClose={() => setUndoing(undefined)} />}
      {activity && (
        <>
          <Thinking text={activity.thinking} isOpen />
          {activity.reply.trim() !== "" && <Markdown text={activity.reply} />}
          <Output text={lastLines(activity.output, 10 * MAX_LIVE_LINES)} />
          {[...activity.calls].map(([key, call]) => (
            <ToolCall key={key} call={call} directory={directory} />
          ))}
        </>
      )}
      {isActive && <p className="doing">{describeActivity(stage, state, activity)}</p>}
    </Scroller>
  );
}

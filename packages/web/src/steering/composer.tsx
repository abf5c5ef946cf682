import { briefStatus } from "@fabro/format";
import type { SteerKind } from "@fabro/protocol";
import { isFinished, MAX_STEER_CHARACTERS, shortId, steerTargetsOf, summaryOf } from "@fabro/protocol";
import { type ClipboardEvent, type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { useChanges } from "../data/changes.ts";
import { client } from "../data/connection.ts";
import { useAction, useWhileTrue } from "../data/requests.ts";
import type { RunFeed } from "../data/run-feed.ts";
import { useValue } from "../data/stored.ts";
import { addOpenComment } from "../review/open-comment.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Link } from "../ui/navigation.tsx";
import { Problem } from "../ui/parts.tsx";
import { isSendKey } from "../ui/send-key.ts";
import { AttachButton, useAttaching } from "./attachments.tsx";
import { changeDraft, draftOf, isBlank, moveDraft, NO_DRAFT } from "./draft.ts";
import { DraftItems } from "./draft-items.tsx";
import { isImage, joinAttachments, keepImage, textOfFile } from "./files.ts";
import { outboxOf } from "./outbox.ts";
import { Receipts } from "./receipts.tsx";
import { hadAgent, obstacleTo } from "./situation.ts";

const MAX_TARGETS = 200;
const DOUBLE_CLICK_MS = 1000;
const ENTER_HINTS: Record<SteerKind, string> = {
  append: "Enter sends, Shift+Enter makes a new line",
  follow_up: "Enter sends it as a follow-up",
  interrupt: "Enter sends it as an interrupt",
};

/** Returns a warning if the text had to be cut. */
function attachText(runId: string, text: string): string | undefined {
  const { attachment, isCut } = joinAttachments(draftOf(runId).get().attachment, text);
  changeDraft(runId, () => ({ attachment }));
  return isCut ? "The attached text is over 32 KiB, so its middle was cut." : undefined;
}

async function attachFile(runId: string, file: File): Promise<string | undefined> {
  if (!isImage(file)) return attachText(runId, await textOfFile(file));
  const others = draftOf(runId)
    .get()
    .images.map((image) => ("key" in image ? image : {}));
  const image = await keepImage(file, others);
  changeDraft(runId, ({ images }) => ({ images: [...images, image] }));
  return undefined;
}

/** The box that steers a run, or continues one that has ended. */
export function Composer({ feed }: { feed: RunFeed }): ReactNode {
  const { runId, state, detail } = feed;
  const [draft, outbox] = [useValue(draftOf(runId)), outboxOf(runId)];
  useChanges(outbox.changes);
  const situation = state ? `${briefStatus(summaryOf(state, null))} ${state.activeStages.size}` : "";
  const action = useAction(situation);
  const refusal = useWhileTrue(outbox.error, situation);
  const attaching = useAttaching((file) => attachFile(runId, file));
  const box = useRef<HTMLTextAreaElement>(null);
  const sentAt = useRef(Number.NEGATIVE_INFINITY);
  const hint = useId();
  // A layout effect, so that the box has the focus before the next key is pressed.
  useLayoutEffect(() => {
    box.current?.setSelectionRange(box.current.value.length, box.current.value.length);
    if (outbox.isTakingOver) box.current?.focus();
    if (feed.state) outbox.isTakingOver = false;
  }, [outbox, feed]);
  const hasEnded = state !== undefined && isFinished(state.phase);
  const successor = hasEnded ? detail?.continued_by : undefined;
  const isClosed = hasEnded && (successor !== undefined || !hadAgent(state));

  async function send(given?: SteerKind): Promise<void> {
    box.current?.focus();
    await attaching.settled();
    const problem = addOpenComment(runId);
    if (problem) return attaching.setProblem(problem);
    const { note: _note, ...typed } = draftOf(runId).get();
    if (isBlank(typed)) {
      // The second click of a double one finds the box empty, and must not hold the agent.
      if (given === "interrupt" && performance.now() - sentAt.current > DOUBLE_CLICK_MS)
        action.run(() => client.interrupt(runId, typed.stage || undefined));
      return;
    }
    sentAt.current = performance.now();
    action.clear();
    attaching.setProblem(undefined);
    outbox.add({ ...typed, kind: given ?? typed.kind }, hasEnded);
    draftOf(runId).set({ ...NO_DRAFT, stage: typed.stage });
  }

  function attachLongPaste(event: ClipboardEvent): void {
    const text = event.clipboardData.getData("text/plain");
    if (text.length <= MAX_STEER_CHARACTERS) return;
    event.preventDefault();
    attaching.setProblem(attachText(runId, text));
  }

  const targets = state ? steerTargetsOf(state).slice(0, MAX_TARGETS) : [];
  const classOf = (kind: SteerKind): string | undefined => (kind === draft.kind ? "primary" : undefined);
  return (
    <section className="composer" aria-label="Steering" {...attaching.target}>
      <Receipts feed={feed} outbox={outbox} action={action} onReturned={() => box.current?.focus()} />
      <Failure error={action.error ?? refusal} directory={state?.spec.source_directory} onRetry={() => send()} />
      <Problem>{attaching.problem ?? draft.note}</Problem>
      <p className="facts situation" aria-live="polite">
        {successor ? (
          <Link to={`/runs/${successor}`} onClick={() => moveDraft(runId, successor)}>
            Run {shortId(successor)} continues this one. Go on there.
          </Link>
        ) : (
          (outbox.note ?? (state && obstacleTo(state)))
        )}
      </p>
      {(!isClosed || !isBlank(draft) || outbox.isSending) && (
        <div className="box">
          <DraftItems runId={runId} draft={draft} />
          <textarea
            ref={box}
            aria-label="Steer"
            aria-describedby={hint}
            placeholder={hasEnded ? "Say what to do next" : "Correct the agent while it works"}
            rows={2}
            value={draft.text}
            onChange={({ target: { value } }) => {
              changeDraft(runId, ({ kind }) => ({
                text: value,
                kind: value === "" ? "append" : kind,
                note: undefined,
              }));
              outbox.dismissNotes();
            }}
            onPaste={attachLongPaste}
            onKeyDown={(event) => {
              if (!isSendKey(event)) return;
              event.preventDefault();
              if (!isClosed) void send();
            }}
          />
          <div className="bar">
            {!hasEnded && (
              <select
                aria-label="Stage"
                value={draft.stage}
                onChange={({ target }) => changeDraft(runId, () => ({ stage: target.value }))}
              >
                <option value="">Every agent</option>
                {targets.map((target) => (
                  <option key={target}>{target}</option>
                ))}
                {draft.stage && !targets.includes(draft.stage) && (
                  <option value={draft.stage}>
                    {state?.stages.has(draft.stage) ? `${draft.stage} (finished)` : draft.stage}
                  </option>
                )}
              </select>
            )}
            <AttachButton attaching={attaching} />
            <label className="whole" title="Also save this as a rule for later stages and runs in this repository">
              <input
                type="checkbox"
                checked={draft.remembers}
                onChange={({ target }) => changeDraft(runId, () => ({ remembers: target.checked }))}
              />{" "}
              Remember this
            </label>
            <span id={hint} className="hint">
              {ENTER_HINTS[hasEnded ? "append" : draft.kind]}
            </span>
            <div className="bar sends">
              {hasEnded ? (
                <GuardedButton className="primary" disabled={isClosed || isBlank(draft)} onClick={() => send()}>
                  Continue
                </GuardedButton>
              ) : (
                <>
                  <button
                    type="button"
                    className={classOf("follow_up")}
                    title="Deliver this when the agent is about to finish"
                    disabled={isBlank(draft)}
                    onClick={() => send("follow_up")}
                  >
                    Follow up
                  </button>
                  <GuardedButton
                    className={classOf("interrupt")}
                    title="Stop the agent now. If the box is empty, the agent then waits for a steer"
                    onClick={() => send("interrupt")}
                  >
                    Interrupt
                  </GuardedButton>
                  <button
                    type="button"
                    className={classOf("append")}
                    title="Deliver it with the next model request"
                    disabled={isBlank(draft)}
                    onClick={() => send("append")}
                  >
                    Send
                  </button>
                </>
              )}
            </div>
          </div>
        </div>
      )}
    </section>
  );
}

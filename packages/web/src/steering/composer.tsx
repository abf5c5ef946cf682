import type { LineComment, RunState, Steer, SteerKind, SteerRequest } from "@fabro/protocol";
import { codeOf, messageOf, plural, steerTargetsOf } from "@fabro/protocol";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Problem } from "../ui/parts.tsx";
import { stored, useDraft } from "./draft.ts";
import { Receipts } from "./receipts.tsx";

const MAX_TARGETS = 200;
const DOUBLE_CLICK_MS = 1000;
const NOT_AN_ANSWER =
  "The run was waiting for an answer, and a steer is never taken as one. Answer first, or pick a later stage.";

function isSendKey(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing;
}

/** The steering box. Its draft survives a reload, and is cleared only once the steer is in the journal. */
export function Composer({ runId, state }: { runId: string; state: RunState | undefined }): ReactNode {
  const { text, wasAdopted, change } = useDraft(runId);
  const [stage, setStage] = useState("");
  const [attachment, setAttachment] = useState<string>();
  const [comments, setComments] = useState<LineComment[]>([]);
  const [images, setImages] = useState<{ id: string }[]>([]);
  const [problem, setProblem] = useState<string>();
  const [isSending, setSending] = useState(false);
  const box = useRef<HTMLTextAreaElement>(null);
  const sentAt = useRef(Number.NEGATIVE_INFINITY);
  /** A steer that got no response but may have been accepted. It is looked for in the journal, and resent by id. */
  const unconfirmed = stored<{ id: string; request: SteerRequest & { text: string } } | null>(
    `unconfirmed ${runId}`,
    null,
  );
  const hint = useId();
  const isBlank = text.trim() === "";

  function confirm(id: string): void {
    const sent = unconfirmed.get();
    if (sent?.id !== id) return;
    unconfirmed.set(null);
    change((typed) => (typed.startsWith(sent.request.text) ? typed.slice(sent.request.text.length) : typed));
    sentAt.current = performance.now();
    setAttachment(undefined);
    setComments([]);
    setImages([]);
    setSending(false);
  }

  useEffect(() => box.current?.setSelectionRange(box.current.value.length, box.current.value.length), []);
  useEffect(() => {
    const id = unconfirmed.get()?.id ?? "";
    if (state?.steers.all.has(id)) confirm(id);
  });

  function attempt(work: Promise<unknown>): void {
    setProblem(undefined);
    box.current?.focus();
    work.catch((error: unknown) => {
      setProblem(codeOf(error) === "use_answer_endpoint" ? NOT_AN_ANSWER : messageOf(error));
      setSending(false);
    });
  }

  function send(kind: SteerKind): void {
    // The second click of a double one finds the box empty, and must not hold the agent.
    const isBare = isBlank && kind === "interrupt" && performance.now() - sentAt.current > DOUBLE_CLICK_MS;
    if (isBare) attempt(client.interrupt(runId, stage || undefined));
    if (isBlank || isSending) return;
    const request = {
      text,
      stage: stage || undefined,
      attachment,
      comments,
      images,
      interrupt: kind === "interrupt",
      follow_up: kind === "follow_up",
    };
    const earlier = unconfirmed.get();
    const id = earlier && JSON.stringify(earlier.request) === JSON.stringify(request) ? earlier.id : ulid();
    unconfirmed.set({ id, request });
    setSending(true);
    attempt(client.steer(runId, { ...request, id }).then(() => confirm(id)));
  }

  async function withdraw(steer: Steer): Promise<void> {
    await client.withdraw(runId, steer.steer_id);
    if (isBlank) setStage(steer.stage ?? "");
    change((typed) => (typed.includes(steer.text) ? typed : [steer.text, typed].filter(Boolean).join("\n")));
    setAttachment((kept) => kept ?? steer.attachment);
    setComments((kept) => [...(steer.comments ?? []), ...kept]);
    setImages((kept) => [...(steer.images ?? []).map(({ id }) => ({ id })), ...kept]);
  }

  const targets = new Set([...(state ? steerTargetsOf(state).slice(0, MAX_TARGETS) : []), stage].filter(Boolean));
  return (
    <section className="composer" aria-label="Steering">
      {state && <Receipts steers={state.steers} onWithdraw={(steer) => attempt(withdraw(steer))} />}
      <Problem>
        {problem ??
          (wasAdopted &&
            "The question was closed from elsewhere, or before you had finished, so what you typed for it is here.")}
      </Problem>
      <div className="box">
        <textarea
          ref={box}
          aria-label="Steer"
          aria-describedby={hint}
          placeholder="Correct the agent while it works"
          rows={2}
          value={text}
          onChange={(event) => {
            change(() => event.target.value);
            setProblem(undefined);
          }}
          onKeyDown={(event) => {
            if (!isSendKey(event)) return;
            event.preventDefault();
            send("append");
          }}
        />
        <div className="bar">
          <select aria-label="Stage" value={stage} onChange={(event) => setStage(event.target.value)}>
            <option value="">Every agent</option>
            {[...targets].map((target) => (
              <option key={target}>{target}</option>
            ))}
          </select>
          <span id={hint} className="hint">
            Enter sends, Shift+Enter makes a new line
          </span>
          {comments.length > 0 && (
            <button type="button" className="quiet" onClick={() => setComments([])}>
              Drop {plural(comments.length, "comment")}
            </button>
          )}
          {images.length > 0 && (
            <button type="button" className="quiet" onClick={() => setImages([])}>
              Drop {plural(images.length, "image")}
            </button>
          )}
          {attachment && (
            <button type="button" className="quiet" onClick={() => setAttachment(undefined)}>
              Drop the attachment
            </button>
          )}
          <button
            type="button"
            title="Deliver this when the agent is about to finish"
            disabled={isBlank}
            onClick={() => send("follow_up")}
          >
            Follow up
          </button>
          <GuardedButton
            title="Stop the agent now. If the box is empty, the agent then waits for a steer"
            onClick={() => send("interrupt")}
          >
            Interrupt
          </GuardedButton>
          <button
            type="button"
            className="primary"
            title="Deliver it with the next model request"
            disabled={isBlank}
            onClick={() => send("append")}
          >
            {isSending ? "Sending…" : "Send"}
          </button>
        </div>
      </div>
    </section>
  );
}

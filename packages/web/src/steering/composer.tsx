import { codeOf } from "@fabro/protocol/errors";
import type { RunState } from "@fabro/protocol/run-state";
import type { Steer, SteerKind } from "@fabro/protocol/shapes";
import { steerTargetsOf } from "@fabro/protocol/summary";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { Problem } from "../ui/parts.tsx";
import { Receipts } from "./receipts.tsx";

const MOST_TARGETS = 200;
const NOT_AN_ANSWER =
  "The run was waiting for an answer, and a steer is never taken as one. Answer first, or pick a later stage.";

function isSendKey(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing;
}

/** A draft outlasts a reload, and leaves the box only once the journal has it. */
export function Composer({ runId, state }: { runId: string; state: RunState | undefined }): ReactNode {
  const storedAs = `draft ${runId}`;
  const [text, setText] = useState(() => sessionStorage.getItem(storedAs) ?? "");
  const [stage, setStage] = useState("");
  const [attachment, setAttachment] = useState<string>();
  const box = useRef<HTMLTextAreaElement>(null);
  /** A request whose reply was lost may have been accepted, so sending it again uses the same id. */
  const unanswered = useRef({ request: "", id: "" });
  const action = useAction();
  const hint = useId();
  useEffect(() => sessionStorage.setItem(storedAs, text), [storedAs, text]);
  useEffect(() => box.current?.setSelectionRange(box.current.value.length, box.current.value.length), []);
  const isBlank = text.trim() === "";

  function send(kind: SteerKind): void {
    box.current?.focus();
    if (isBlank && kind === "interrupt") action.run(() => client.interrupt(runId, stage || undefined));
    if (isBlank) return;
    const request = {
      text,
      stage: stage || undefined,
      attachment,
      interrupt: kind === "interrupt",
      follow_up: kind === "follow_up",
    };
    action.run(async () => {
      if (unanswered.current.request !== JSON.stringify(request))
        unanswered.current = { request: JSON.stringify(request), id: ulid() };
      await client.steer(runId, { ...request, id: unanswered.current.id }).catch((error: unknown) => {
        throw codeOf(error) === "use_answer_endpoint" ? new Error(NOT_AN_ANSWER) : error;
      });
      unanswered.current.request = "";
      setText((typed) => (typed.startsWith(text) ? typed.slice(text.length) : typed));
      setAttachment(undefined);
    });
  }

  function withdraw(steer: Steer): void {
    action.run(async () => {
      await client.withdraw(runId, steer.steer_id);
      if (isBlank) setStage(steer.stage ?? "");
      setText((typed) => [steer.text, typed].filter(Boolean).join("\n"));
      setAttachment((kept) => kept ?? steer.attachment);
      box.current?.focus();
    });
  }

  const targets = new Set([...(state ? steerTargetsOf(state).slice(0, MOST_TARGETS) : []), stage].filter(Boolean));
  return (
    <section className="composer" aria-label="Steering">
      {state && <Receipts steers={state.steers} onWithdraw={withdraw} />}
      <Problem>{action.error}</Problem>
      <div className="box">
        <textarea
          ref={box}
          aria-label="Steer"
          aria-describedby={hint}
          placeholder="Correct the agent while it works"
          rows={2}
          value={text}
          onChange={(event) => {
            setText(event.target.value);
            action.clear();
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
          {attachment && (
            <button type="button" className="quiet" onClick={() => setAttachment(undefined)}>
              Drop the attachment
            </button>
          )}
          <button
            type="button"
            title="Deliver it when the agent would finish"
            disabled={isBlank}
            onClick={() => send("follow_up")}
          >
            Follow up
          </button>
          <button
            type="button"
            title="Stop the agent now. With no text, it then waits for a steer"
            onClick={() => send("interrupt")}
          >
            Interrupt
          </button>
          <button
            type="button"
            className="primary"
            title="Deliver it with the next model request"
            disabled={isBlank}
            onClick={() => send("append")}
          >
            Send
          </button>
        </div>
      </div>
    </section>
  );
}

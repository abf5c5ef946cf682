import { textIn } from "@fabro/models/client";
import type { Actor, RedactingStream, ReplyPart } from "@fabro/protocol";
import { MAX_SHOWN_SECRET_PREFIX } from "../loop/request-reply.ts";
import { Calls } from "./calls.ts";
import type { ExternalSession } from "./external-agent.ts";
import { Meter } from "./meter.ts";

/** Converts an external agent's output and spending into the same events that fabro's own agent emits. */
export class Transcript {
  readonly calls: Calls;
  readonly meter: Meter;
  readonly #session: ExternalSession;
  readonly #streams = new Map<"text" | "reasoning", RedactingStream>();
  #parts: ReplyPart[] = [];
  /** The number of the last step that had a call. */
  #step: number | undefined;
  #isInStep = false;

  constructor(session: ExternalSession) {
    this.#session = session;
    this.meter = new Meter(session);
    this.calls = new Calls(session, this);
  }

  get hasText(): boolean {
    return textIn(this.#parts) !== "";
  }

  get actor(): Actor {
    return { kind: "agent", session_id: this.#session.id, model: this.meter.model };
  }

  say(type: "text" | "reasoning", delta: string): void {
    this.meter.streamed(delta);
    const last = this.#parts.at(-1);
    if (last?.type === type) last.text += delta;
    else this.#parts.push({ type, text: delta });
    const stream = this.#streams.get(type) ?? this.#session.toolEnvironment.redactor.stream(MAX_SHOWN_SECRET_PREFIX);
    this.#streams.set(type, stream);
    this.#show(type, stream.push(delta));
  }

  /** Discards the text streamed since the last reply. */
  discard(): void {
    if (this.#parts.splice(0).length > 0)
      this.#session.reporter.live({ event: "agent.output.replace", properties: { text: "" } });
    this.#streams.clear();
  }

  /** The agent's next call begins a new step. Until then, its calls are part of the same reply. */
  endStep(): void {
    this.#isInStep = false;
  }

  /**
   * Journals the streamed text, with the tool call that follows it. Without a call, it is a final reply.
   * `joinsLastStep` is for a call whose changes cannot be told from those of the step before it.
   */
  reply(call?: ReplyPart, joinsLastStep = false): void {
    const step = call && (this.#isInStep || joinsLastStep) ? this.#step : undefined;
    for (const [type, stream] of this.#streams) this.#show(type, stream.flush());
    this.#streams.clear();
    const content = [...this.#parts.splice(0), ...(call ? [call] : [])];
    const said = {
      text: textIn(content),
      content,
      stop_reason: call ? "tool_calls" : "stop",
      tool_call_count: call ? 1 : 0,
    };
    this.#session.reporter.emit({
      event: "agent.message",
      actor: this.actor,
      properties: { ...said, step, ...this.meter.takeBill() },
    });
    this.#isInStep = call !== undefined;
    this.#step = call && this.#session.conversation.step;
  }

  /** The agent is trying a request again by itself. */
  retrying(error: string, attempt: number, delayMs = 0): void {
    const { reporter, visit, choice } = this.#session;
    this.discard();
    this.meter.failed();
    reporter.emit({
      event: "agent.llm.retry",
      properties: { ...choice, error, attempt, delay_secs: delayMs / 1000, visit },
    });
  }

  #show(type: "text" | "reasoning", delta: string): void {
    if (delta !== "") this.#session.reporter.live({ event: `agent.${type}.delta`, properties: { delta } });
  }
}

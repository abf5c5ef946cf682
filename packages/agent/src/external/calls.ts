import { resolve } from "node:path";
import { callsIn } from "@fabro/models/client";
import { asFilesWritten, keepHeadAndTail, type RedactingStream, type ToolCall } from "@fabro/protocol";
import PQueue from "p-queue";
import { questionKey } from "../conversation/conversation.ts";
import { denialOf } from "../denials/denials.ts";
import { CUT_SHORT, LOST_TO_RESTART, NOT_RUN, neverEmpty } from "../loop/tool-round.ts";
import type { Answers, GuardedCall, Writing } from "../session.ts";
import { ANSWERED, nativeQuestionsIn } from "../tools/ask-user.ts";
import { planIn } from "../tools/plan.ts";
import { mayChangeFiles, shownPath, type Tool } from "../tools/tool.ts";
import type { ExternalSession } from "./external-agent.ts";
import { filesOf, readsSecretFile, SECRET_REFUSAL } from "./secret-files.ts";
import type { Transcript } from "./transcript.ts";

const MAX_OUTPUT_BYTES = 50_000;
const LEFT_RUNNING = "The call was still running when the agent finished.";

export type ExternalCall = Omit<GuardedCall, "type"> & { effect: Tool["effect"]; writes?: string[] };

interface OpenCall {
  call: ExternalCall & ToolCall;
  isJournaled?: boolean;
  isStarted?: boolean;
  verdict?: Promise<string | undefined>;
  refusal?: string;
  /** What came of its questions to the operator. */
  answer?: string;
  output?: RedactingStream;
  writing?: Writing;
}

/** Identifies a call that a person allowed, so that it is recognised when the agent makes it again. */
const signatureOf = ({ name, arguments: args }: ToolCall): string =>
  JSON.stringify([name, Object(args).command ?? args]);

/** An external agent's tool calls: their permissions and hooks, and one start and one result for each. */
export class Calls {
  /** Aborted when the current turn ends. */
  signal = AbortSignal.abort();
  onRefusal: (text: string) => void = () => {};
  /** Called when the agent has changed a file or run a command without asking the stage's permissions and hooks. */
  onUnguardedCall: (call: ExternalCall) => void = () => {};
  /** Called when the last open call ends, unless the turn was interrupted. */
  onRoundEnd: () => void = () => {};
  readonly #session: ExternalSession;
  readonly #transcript: Pick<Transcript, "reply" | "actor" | "meter">;
  readonly #open = new Map<string, OpenCall>();
  readonly #closed = new Set<string>();
  readonly #allowed = new Set<string>();
  /** One question at a time. */
  readonly #guarding = new PQueue({ concurrency: 1 });
  readonly #reporting = new PQueue({ concurrency: 1 });

  constructor(session: ExternalSession, transcript: Pick<Transcript, "reply" | "actor" | "meter">) {
    this.#session = session;
    this.#transcript = transcript;
  }

  get areOpen(): boolean {
    return this.#open.size > 0;
  }

  /** Records a call that the agent intends to make. Later details replace these until the call is journaled. */
  note(call: ExternalCall): void {
    if (this.#closed.has(call.id)) return;
    const open = this.#open.get(call.id);
    if (open?.isJournaled) open.call.writes = call.writes ?? open.call.writes;
    else this.#open.set(call.id, Object.assign(open ?? {}, { call: { ...call, type: "tool_call" } as const }));
  }

  /** Resolves with the reason for a refusal, or with undefined once the call's start is on disk. */
  permit(id: string): Promise<string | undefined> {
    const open = this.#open.get(id);
    if (!open) return Promise.resolve(NOT_RUN);
    const { signal } = this;
    open.verdict ??= this.#guarding.add(() => this.#check(open, signal)).catch(() => NOT_RUN);
    return open.verdict;
  }

  /** Puts the questions of an `ask_user` call to the operator, unless a hook refuses the call. */
  async ask(id: string): Promise<Answers> {
    const { signal } = this;
    const open = this.#open.get(id);
    const refusal = await this.permit(id);
    if (!open || refusal !== undefined) return { output: refusal ?? NOT_RUN };
    const answers = await this.#guarding.add(() => this.#answersTo(open.call, signal));
    open.answer = answers.output;
    return answers;
  }

  /** For a call that the agent runs without asking. */
  start(id: string): void {
    const open = this.#open.get(id);
    if (!open || open.isStarted) return;
    const isUnasked = !open.verdict && mayChangeFiles(open.call);
    // The last step's snapshot is still being taken, and may catch this call's changes.
    this.#journal(open, isUnasked && this.#session.steps?.isSnapshotPending());
    if (isUnasked) this.#beginWriting(open, true);
    open.isStarted = true;
    this.#emitStart(open.call);
  }

  output(id: string, text: string): void {
    const open = this.#open.get(id);
    if (!open) return;
    this.start(id);
    open.output ??= this.#session.toolEnvironment.redactor.stream();
    const properties = { tool_call_id: id, delta: open.output.push(text) };
    this.#session.reporter.live({ event: "agent.tool.output.delta", tool_call_id: id, properties });
  }

  end(id: string, output: string, isError: boolean): void {
    const open = this.#open.get(id);
    if (!open) return;
    const { guard, toolEnvironment, signal } = this.#session;
    this.start(id);
    this.#open.delete(id);
    this.#closed.add(id);
    // Some agents report a call that they killed as completed.
    const cut = this.signal.aborted && `${CUT_SHORT}\n${output}`.trim();
    const kept = keepHeadAndTail(
      toolEnvironment.redactor.text(open.refusal ?? open.answer ?? (cut || output)),
      MAX_OUTPUT_BYTES,
    );
    const result = {
      output: neverEmpty(kept),
      isError: isError || Boolean(open.refusal ?? cut),
    };
    this.#emitEnd(open.call, result, result.isError ? [] : open.call.writes);
    if (!result.isError) this.showPlan(Object(open.call.arguments).todos);
    this.#transcript.meter.addToContext(JSON.stringify(open.call.arguments ?? "") + output);
    const isChange = open.call.effect === "write" || open.call.name === "shell";
    if (this.#session.isGuarded && isChange && !open.verdict && !result.isError) this.onUnguardedCall(open.call);
    // A hook after the call, such as a formatter, is part of the step.
    if (guard && !cut)
      this.#reporting
        .add(() => guard.report(this.#session, open.call, result, signal).finally(open.writing?.end))
        .catch(() => {});
    else void open.writing?.end();
    if (!cut && !this.areOpen) this.onRoundEnd();
  }

  /** Shows watchers the agent's to-do list, if `items` is one. */
  showPlan(items: unknown): void {
    const { reporter, visit } = this.#session;
    const plan = planIn(items);
    if (plan) reporter.emit({ event: "agent.plan", properties: { plan, visit } });
  }

  /** At the end of a turn. */
  endAll(): void {
    for (const id of this.#open.keys()) this.end(id, this.signal.aborted ? "" : LEFT_RUNNING, false);
  }

  /** Resolves once the hooks that follow calls have run. */
  reported(): Promise<void> {
    return this.#reporting.onIdle();
  }

  /** Ends the calls that the previous worker left open, and returns the notes to send the agent about them. */
  async endUnfinished(signal: AbortSignal): Promise<string[]> {
    const { conversation, guard } = this.#session;
    const lost = conversation.turns.flatMap((turn) =>
      turn.role === "assistant" ? callsIn(turn.parts).filter(({ id }) => !turn.results.has(id)) : [],
    );
    const notes: string[] = [];
    for (const call of lost) {
      const wasStarted = conversation.startedCalls.has(call.id);
      let output = wasStarted ? LOST_TO_RESTART : NOT_RUN;
      // The worker exited while a permission question about this call was open. Apply the answer now.
      if (!wasStarted && guard && conversation.questionIds.has(call.id)) {
        const refusal = await guard.refusal(this.#session, call, { effect: "process" }, signal).catch(() => NOT_RUN);
        if (refusal === undefined) this.#allowed.add(signatureOf(call));
        output = refusal ?? "It has not run. The operator has now allowed it, so make exactly that call again.";
      }
      const isQuestion = conversation.questionIds.has(questionKey(call.id, 0));
      if (isQuestion) ({ output } = await this.#answersTo(call, signal));
      this.#session.signal.throwIfAborted();
      if (!wasStarted) this.#emitStart(call);
      this.#emitEnd(call, { output, isError: !isQuestion });
      // The driver passes on the answers that the agent lacks.
      if (!output.startsWith(ANSWERED)) notes.push(`${describe(call)}: ${output}`);
    }
    return notes;
  }

  async #answersTo(call: ToolCall, signal: AbortSignal): Promise<Answers> {
    const questions = nativeQuestionsIn(call.arguments);
    const asking = questions.length > 0 && this.#session.askUser?.(this.#session, call.id, questions, signal);
    return asking || { output: "The question could not be put to anyone. Go on with your best judgement." };
  }

  async #check(open: OpenCall, signal: AbortSignal): Promise<string | undefined> {
    const { guard, hasTools, program, reporter, toolEnvironment } = this.#session;
    const { call } = open;
    signal.throwIfAborted();
    this.#journal(open);
    // Claude Code applies the deny rules itself.
    const denial =
      program !== "claude" && denialOf({ ...call, args: call.arguments, paths: filesOf(call) }, toolEnvironment);
    if (!hasTools) open.refusal = "This stage has no tools. Answer in words.";
    else if (denial) open.refusal = denial;
    else if (readsSecretFile(call, toolEnvironment.cwd)) open.refusal = SECRET_REFUSAL;
    else if (!this.#allowed.delete(signatureOf(call)))
      open.refusal = await guard?.refusal(this.#session, call, call, signal);
    signal.throwIfAborted();
    if (open.refusal === undefined && mayChangeFiles(call) && this.#open.has(call.id)) this.#beginWriting(open, false);
    this.start(call.id);
    if (open.refusal !== undefined) this.onRefusal(`${describe(call)}: ${open.refusal}`);
    await open.writing?.ready;
    await reporter.synced();
    signal.throwIfAborted();
    return open.refusal;
  }

  #beginWriting(open: OpenCall, hasBegun: boolean): void {
    const { steps, toolEnvironment } = this.#session;
    const paths = open.call.writes?.map((path) => resolve(toolEnvironment.cwd, path));
    open.writing ??= steps?.beginWriting({ paths: paths?.length ? paths : undefined, hasBegun });
  }

  #journal(open: OpenCall, joinsLastStep = false): void {
    if (open.isJournaled) return;
    const { id, name, arguments: args } = open.call;
    open.isJournaled = true;
    this.#transcript.reply({ type: "tool_call", id, name, arguments: args }, joinsLastStep);
  }

  #emitStart({ id, name, arguments: args }: ToolCall): void {
    const { reporter, visit } = this.#session;
    const properties = { tool_name: name, tool_call_id: id, arguments: args, visit };
    reporter.emit({ event: "agent.tool.started", tool_call_id: id, actor: this.#transcript.actor, properties });
  }

  #emitEnd(
    { id, name }: ToolCall,
    { output, isError }: { output: string; isError: boolean },
    writes: string[] = [],
  ): void {
    const { reporter, visit, toolEnvironment } = this.#session;
    const files = asFilesWritten(writes.map((path) => shownPath(toolEnvironment.cwd, path)));
    const properties = { tool_name: name, tool_call_id: id, output, is_error: isError, ...files, visit };
    reporter.emit({ event: "agent.tool.completed", tool_call_id: id, actor: this.#transcript.actor, properties });
  }
}

function describe({ name, arguments: args }: ToolCall): string {
  return `About your call ${name} ${keepHeadAndTail(JSON.stringify(args) ?? "", 2000)}`;
}
